// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * One pass over all the words, so a value is found in the next word as well as inside a shell's
 * script.
 */
#include "events/mask.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

#define TOKEN_MIN 16
#define PROGRAM_MAX 32

/* A dash stands for a dash or an underscore, and within an ending also for neither. */
static const char *const secret_endings[] = {
	"password",	 "passwd",	"passphrase", "token",	     "secret",
	"authorization", "api-key",	"access-key", "private-key", "secret-key",
	"credential",	 "credentials", "cookie",     "signature",   "-auth",
	"-pass",	 "-pwd",	"storepass",  "keypass",
};

/* These are secrets only as the whole name of a query's parameter. */
static const char *const secret_parameters[] = { "auth", "code",    "jwt", "key",    "pass",
						 "pwd",	 "session", "sig", "_state", NULL };

static const char *const token_prefixes[] = {
	"ghp_",	 "gho_",  "ghu_",  "ghs_", "ghr_",	"github_pat_", "glpat-",
	"glrt-", "xoxb-", "xoxp-", "sk-",  "sk_live_",	"AKIA",	       "ASIA",
	"AIza",	 "npm_",  "pypi-", "hf_",  "dckr_pat_", "eyJ",
};

static const char *const schemes[] = { "bearer ", "basic ", "token " };
static const char *const login_options[] = { "--user", "--proxy-user" };

/* Short options that take a password in these programs, and mean something else in others. */
static const struct password_option {
	const char *programs; /* for fnmatch */
	char letter;
	bool joined_only; /* by itself it asks for the password, and the next word is none */
	bool comes_first; /* later ones belong to the command that it runs */
} password_options[] = {
	{ "@(mysql|mariadb)*", 'p', .joined_only = true },
	{ "@(7z|7za|7zr|7zz|rar|unrar)", 'p', .joined_only = true },
	{ "sshpass", 'p', .comes_first = true },
	{ "@(login|mongo*|cqlsh|mycli)", 'p' }, /* login as in `docker login` */
	{ "@(zip|unzip|sqlcmd|bcp|ipmitool|mosquitto_?ub)", 'P' },
	{ "@(redis|valkey)-@(cli|benchmark)", 'a' },
	{ "ldap@(add|compare|delete|modify|modrdn|passwd|search|whoami)", 'w' },
};

struct span {
	const char *start, *end;
};

struct scan {
	const char *begin, *end; /* a NUL follows the end */
	/* A bit for each of password_options that a word of this command has named. */
	unsigned int options;
	bool in_script;
	char quote; /* that is open in its script */
};

static bool is_name_byte(char c)
{
	return isalnum((uint8_t)c) || c == '_' || c == '-' || c == '.';
}

static bool begins_word(const struct scan *s, const char *at)
{
	return at == s->begin || !at[-1];
}

static bool ends_with(struct span name, const char *ending)
{
	const char *at = name.end;

	for (size_t left = strlen(ending); left; left--) {
		int found = at == name.start ? 0 : at[-1] == '_' ? '-' : tolower((uint8_t)at[-1]);

		if (found == ending[left - 1])
			at--;
		else if (ending[left - 1] != '-' || left == 1)
			return false;
	}
	return true;
}

static bool names_secret(struct span name)
{
	for (size_t i = 0; i < PC_COUNT(secret_endings); i++)
		if (ends_with(name, secret_endings[i]))
			return true;
	return false;
}

static bool names_secret_parameter(struct span name)
{
	for (const char *const *word = secret_parameters; *word; word++)
		if ((size_t)(name.end - name.start) == strlen(*word) &&
		    !strncasecmp(name.start, *word, strlen(*word)))
			return true;
	return names_secret(name);
}

static bool is_login_option(struct span name)
{
	/* -u, also as the last of several letters. */
	if (*name.start == '-' && name.start[1] != '-' && tolower((uint8_t)name.end[-1]) == 'u')
		return true;
	for (size_t i = 0; i < PC_COUNT(login_options); i++)
		if ((size_t)(name.end - name.start) == strlen(login_options[i]) &&
		    pc_text_starts_with(name.start, login_options[i]))
			return true;
	return false;
}

static bool is_quote(char c)
{
	return c == '"' || c == '\'';
}

/* The length of the quote at @at, which a script may have escaped; or 0. */
static size_t quote_at(const char *at)
{
	return is_quote(*at) ? 1 : *at == '\\' && is_quote(at[1]) ? 2 : 0;
}

static const char *after_blanks(const char *at)
{
	while (*at == ' ' || *at == '\t' || (*at == '\\' && at[1] == '\n'))
		at += *at == '\\' ? 2 : 1;
	return at;
}

/* Whether the word at @at follows an option such as -c or -ec. */
static bool is_script(const struct scan *s, const char *at)
{
	const char *option = at - (at > s->begin);

	while (option > s->begin && option[-1])
		option--;
	return at - option > 2 && option[0] == '-' && option[1] != '-' && at[-2] == 'c';
}

/* It runs to one of @ends, or if that is NULL, to where a shell would end it. */
static struct span value_at(const char *at, const char *ends)
{
	size_t quote = ends ? 0 : quote_at(at);

	if (quote) {
		const char *end = strchrnul(at + quote, at[quote - 1]);

		return (struct span){ at + quote, end - (quote == 2 && end[-1] == '\\') };
	}
	for (size_t i = 0; i < PC_COUNT(schemes); i++)
		if (!strncasecmp(at, schemes[i], strlen(schemes[i])))
			at += strlen(schemes[i]);
	/* A variable's name is no secret, and says more than a mask. */
	if (*at == '$' && (!ends || *ends))
		return (struct span){ at, at };
	return (struct span){ at, at + strcspn(at, ends ?: " \t\n\"'&;|") };
}

/* What follows NAME=, "NAME": or --NAME; else nothing. */
static struct span value_of(const struct scan *s, struct span name)
{
	const char *at = name.end + quote_at(name.end), *next = after_blanks(at);
	bool option = *name.start == '-', first = begins_word(s, name.start);
	bool whole = first && !is_script(s, name.start);
	/* A quote that opens before the name, and does not close after it, holds the value too. */
	char quote[] = { first || at > name.end ? 0 : name.start[-1], 0 };
	const char *ends = whole ? "" : is_quote(*quote) ? quote : NULL;

	if (*at == '=')
		return value_at(at + 1, ends);
	if (*at == ':' || (*next == ':' && at > name.end))
		return value_at(after_blanks(next + 1), next[1] == ' ' ? ends : NULL);
	if (option && !*at && at < s->end && at[1] != '-')
		return value_at(at + 1, "");
	if (option && next > at && *next != '-')
		return value_at(next, NULL);
	return (struct span){ at, at };
}

static struct span password_in(struct span login)
{
	const char *colon = memchr(login.start, ':', login.end - login.start);

	/* `docker run -u 1000:1000` */
	if (!colon || colon + 1 + strspn(colon + 1, "0123456789") >= login.end)
		return (struct span){ login.end, login.end };
	return (struct span){ colon + 1, login.end };
}

static struct span token_in(struct span name)
{
	bool has_digit = false;

	for (const char *at = name.start; at < name.end; at++)
		has_digit |= isdigit((uint8_t)*at) || isupper((uint8_t)*at);
	for (size_t i = 0; has_digit && i < PC_COUNT(token_prefixes); i++)
		if (pc_text_starts_with(name.start, token_prefixes[i]) &&
		    (size_t)(name.end - name.start) >= strlen(token_prefixes[i]) + TOKEN_MIN)
			return (struct span){ name.start + strlen(token_prefixes[i]), name.end };
	return (struct span){ name.end, name.end };
}

/* Notes the program that @name is, if it is one of those. */
static void note_program(struct scan *s, struct span name)
{
	size_t len = name.end - name.start;
	char text[PROGRAM_MAX] = "";

	if (len >= sizeof(text) || !isalnum((uint8_t)*name.start) || !strchr(" \t", *name.end))
		return;
	memcpy(text, name.start, len);
	for (size_t i = 0; i < PC_COUNT(password_options); i++) {
		if (!fnmatch(password_options[i].programs, text, FNM_EXTMATCH)) {
			if (!s->options) {
				s->in_script = *name.end;
				s->quote = 0;
			}
			s->options |= 1U << i;
			return;
		}
	}
}

/* In a script, a program's words end with its command. */
static void note_punctuation(struct scan *s, const char *at)
{
	if (s->in_script && (!*at || (!s->quote && strchr(";&|\n", *at) && at[-1] != '\\')))
		s->options = 0;
	if (*at == s->quote)
		s->quote = 0;
	else if (!s->quote && is_quote(*at))
		s->quote = *at;
}

/* Which of this command's password options @letter is, or NULL. */
static const struct password_option *take_option(struct scan *s, char letter)
{
	const struct password_option *found = NULL;

	for (size_t i = 0; i < PC_COUNT(password_options); i++) {
		const struct password_option *option = &password_options[i];

		if (!(s->options & 1U << i))
			continue;
		if (option->comes_first)
			s->options &= ~(1U << i);
		if (option->letter == letter && (!found || found->joined_only))
			found = option;
	}
	return found;
}

/* The value of the present program's password option, if @name is that; else nothing. */
static struct span short_password(struct scan *s, struct span name)
{
	const struct password_option *option = NULL;
	const char *at = name.start + 2;
	bool first = begins_word(s, name.start);

	if (*name.start == '-' && (first || isspace((uint8_t)name.start[-1])))
		option = take_option(s, name.start[1]);
	if (!option)
		return (struct span){ name.end, name.end };
	if (*at && (first || !isspace((uint8_t)*at)))
		return value_at(at, first ? "" : NULL);
	return option->joined_only ? (struct span){ at, at } : value_of(s, name);
}

/* The secret that @name is, or leads to. It may be empty. */
static struct span secret_from(struct scan *s, struct span name)
{
	struct span token = token_in(name), password = short_password(s, name);

	if (password.start < password.end)
		return password;
	note_program(s, name);
	/* OpenSSL's way to give one. */
	if (pc_text_starts_with(name.start, "pass:"))
		return value_at(name.end + 1, begins_word(s, name.start) ? "" : NULL);
	if (token.start < token.end)
		return token;
	if (pc_text_starts_with(name.end, "://")) {
		const char *host = name.end + strlen("://");
		const char *sign = memrchr(host, '@', strcspn(host, "/ \t\n\"'"));
		const char *colon = sign ? memchr(host, ':', sign - host) : NULL;

		return colon ? (struct span){ colon + 1, sign } : token;
	}
	if (pc_text_starts_with(name.start, "-u") && *name.end == ':')
		return password_in(value_at(name.end, begins_word(s, name.start) ? "" : NULL));
	if (is_login_option(name))
		return password_in(value_of(s, name));
	if (name.start > s->begin && (name.start[-1] == '?' || name.start[-1] == '&') &&
	    *name.end == '=')
		return names_secret_parameter(name) ? value_of(s, name) : token;
	return names_secret(name) ? value_of(s, name) : token;
}

void pc_mask_set_list(json_t *object, const char *key, const char *words, size_t len, bool mask)
{
	__free char *copy = memcpy(pc_alloc(len + 2), words, len), *text = NULL;
	__free char *flag = pc_format("%s_masked", key);
	struct scan s = { copy, copy + len };
	const char *done = copy;
	size_t text_len;
	FILE *out = pc_must(open_memstream(&text, &text_len));

	for (const char *at = copy; mask && at < s.end;) {
		struct span name = { at, at }, secret;

		while (is_name_byte(*name.end))
			name.end++;
		if (name.end == at)
			note_punctuation(&s, at);
		secret = name.end > at ? secret_from(&s, name) : name;
		at = name.end + (name.end == at);
		if (secret.start >= secret.end)
			continue;
		if (is_quote(secret.start[-1]))
			note_punctuation(&s, secret.start - 1);
		fwrite(done, 1, secret.start - done, out);
		fputs("***", out);
		at = done = secret.end;
	}
	fwrite(done, 1, s.end - done, out);
	fclose(out);
	pc_text_set_list(object, key, text, text_len);
	if (done != copy)
		json_object_set_new(object, flag, json_true());
}

void pc_mask_set_query(json_t *object, const char *key, const char *query)
{
	__free char *flag = pc_format("%s_masked", key), *text = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	while (*query) {
		struct span name = { query, query + strcspn(query, "=&") };
		struct span value = { *name.end == '=' ? name.end + 1 : query,
				      strchrnul(query, '&') };
		bool hides = value.start < value.end &&
			     ((value.start > query && names_secret_parameter(name)) ||
			      token_in(value).start < value.end);

		fprintf(out, "%.*s%s%.1s", (int)((hides ? value.start : value.end) - query), query,
			hides ? "***" : "", value.end);
		if (hides)
			json_object_set_new(object, flag, json_true());
		query = value.end + !!*value.end;
	}
	fclose(out);
	pc_text_set(object, key, text, len);
}
