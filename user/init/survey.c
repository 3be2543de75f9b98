// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "init/survey.h"

#include <ctype.h>
#include <regex.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/credential_source.h"
#include "policy/filesystem.h"
#include "policy/url.h"

#define SETTINGS_MAX (1 << 20)
#define GROUPS_MAX 8
#define STEM_MAX 48
#define TOKEN_MIN 16 /* what is shorter passes for a name or a word */

void pc_survey_init(struct pc_survey *s, const char *home)
{
	*s = (struct pc_survey){ home,		pc_path_resolve(".", true),
				 json_object(), json_object(),
				 json_object(), json_object() };
}

void pc_survey_clear(struct pc_survey *s)
{
	pc_strings *const lists[] = { &s->proxies,   &s->authorities, &s->writable, &s->private,
				      &s->read_only, &s->hidden,      &s->notes,    &s->values };

	for (size_t i = 0; i < PC_COUNT(lists); i++)
		pc_strings_clear(lists[i]);
	json_decref(s->hosts);
	json_decref(s->credentials);
	json_decref(s->volumes);
	json_decref(s->texts);
	free(s->project);
}

static char *path_of(const struct pc_survey *s, const char *place)
{
	char *path = NULL;

	return pc_place_expand(place, s->home, &path) ? pc_strdup("") : path;
}

bool pc_survey_exists(const struct pc_survey *s, const char *place)
{
	__free char *path = path_of(s, place);

	return !access(path, F_OK);
}

void pc_survey_note(struct pc_survey *s, const char *format, ...)
{
	__free char *note = NULL;
	va_list arguments;

	va_start(arguments, format);
	note = pc_vformat(format, arguments);
	va_end(arguments);
	if (!pc_strings_contain(&s->notes, note))
		pc_vec_push(&s->notes, pc_take(note));
}

static struct pc_setting_source keep_text(const struct pc_survey *s,
					  struct pc_setting_source source)
{
	json_object_set_new_nocheck(s->texts, source.name, pc_json_text(source.text));
	return source;
}

struct pc_setting_source pc_settings_in_file(const struct pc_survey *s, const char *place)
{
	__free char *path = path_of(s, place);
	char *text = NULL;

	if (pc_file_read_regular(path, SETTINGS_MAX, &text, NULL))
		text = pc_strdup("");
	return keep_text(s, (struct pc_setting_source){ place, text });
}

struct pc_setting_source pc_settings_in_variable(const struct pc_survey *s, const char *name)
{
	return keep_text(s,
			 (struct pc_setting_source){ name, pc_strdup(getenv(name) ?: ""), true });
}

void pc_settings_find(const char *text, const char *expression, pc_strings *groups)
{
	regmatch_t found[GROUPS_MAX];
	regex_t compiled;

	if (regcomp(&compiled, expression, REG_EXTENDED | REG_NEWLINE))
		return;
	for (const char *at = text;
	     !regexec(&compiled, at, GROUPS_MAX, found, at > text ? REG_NOTBOL : 0) && found->rm_eo;
	     at += found->rm_eo)
		for (const regmatch_t *group = found + 1; group <= found + compiled.re_nsub;
		     group++)
			pc_vec_push(groups,
				    pc_must(strndup(at + (group->rm_so < 0 ? 0 : group->rm_so),
						    group->rm_eo - group->rm_so)));
	regfree(&compiled);
}

char *pc_settings_get(const char *text, const char *expression)
{
	__strings pc_strings groups = { 0 };

	pc_settings_find(text, expression, &groups);
	return groups.len ? pc_take(groups.items[groups.len - 1]) : NULL;
}

char *pc_settings_quote(const char *text)
{
	char *quoted = pc_alloc(3 * strlen(text) + 1), *out = quoted;

	for (; *text; text++) {
		if (strchr("^]\\", *text))
			out += sprintf(out, "\\%c", *text);
		else
			out += strchr(".[$()|*+?", *text) ? sprintf(out, "[%c]", *text) :
							    sprintf(out, "%c", *text);
	}
	return quoted;
}

static char *name_credential(const struct pc_survey *s, const char *host)
{
	__free char *stem = pc_format("TOKEN_%.*s", STEM_MAX, host);
	char *name;

	for (char *c = stem; *c; c++)
		*c = (char)(isalnum((uint8_t)*c) ? toupper((uint8_t)*c) : '_');
	name = pc_strdup(stem);
	for (int number = 2; json_object_get(s->credentials, name); number++) {
		free(name);
		name = pc_format("%s_%d", stem, number);
	}
	return name;
}

/* It is read as `run` is going to, so that the draft has none that would stop a session. */
static int try_credential(struct pc_survey *s, const char *path,
			  const struct pc_setting_source *source, const char *match)
{
	json_auto_t *trial = json_pack("{s:s*}", "match", match);
	__free char *value = NULL;
	struct stat file = { 0 };

	if (path && !stat(path, &file))
		json_object_update_new(trial, json_pack("{s:o,s:I}", "path", pc_json_text(path),
							"owner", (json_int_t)file.st_uid));
	json_object_set_new(trial, "value", pc_json_text(source->text));
	if (match && strchr(match, '{'))
		return pc_fail(EINVAL, "its key has a brace");
	if (pc_credential_read(trial, &value))
		return pc_context(-EINVAL, "it is in a form that is not known here");
	pc_vec_push(&s->values, pc_strdup(source->name));
	pc_vec_push(&s->values, pc_take(value));
	return 0;
}

static json_t *find_credential(const struct pc_survey *s, const char *from, const char *match)
{
	const char *name;
	json_t *credential;

	json_object_foreach(s->credentials, name, credential)
		if (pc_json_is(credential, "from", from) && pc_json_is(credential, "match", match))
			return credential;
	return NULL;
}

json_t *pc_survey_add_credential(struct pc_survey *s, const json_t *host,
				 const struct pc_setting_source *source, const char *match)
{
	const char *rule = pc_json_string(host, "rule");
	__free char *path = source->is_variable ? NULL : path_of(s, source->name);
	__free char *name = path ? name_credential(s, rule) : pc_strdup(source->name);
	const char *from = !path || *source->name != '~' ? path : source->name;
	json_t *credential =
		path ? find_credential(s, from, match) : json_object_get(s->credentials, name);
	json_auto_t *listed = json_string(rule);

	if (!host || (!credential && json_object_size(s->credentials) == PC_CREDENTIALS_MAX))
		pc_error_set("its host is not known, or there are too many");
	else if (!credential && !try_credential(s, path, source, match))
		json_object_set_new(s->credentials, name,
				    credential =
					    json_pack("{s:o*,s:o*,s:[]}", "from",
						      from ? pc_json_text(from) : NULL, "match",
						      match ? pc_json_text(match) : NULL, "hosts"));
	if (!credential) {
		pc_survey_note(s, "A token for %s in %s stays within the session's reach: %s.",
			       host ? rule : "some host", source->name, pc_error_message());
		return NULL;
	}
	if (host && !pc_json_contains(json_object_get(credential, "hosts"), listed))
		json_array_append(json_object_get(credential, "hosts"), listed);
	return credential;
}

/* Some hosts take the token as the user, with any word as the password or none. */
static bool is_user_a_token(const char *login, const char *colon, const char *at)
{
	if (!colon || colon + 1 == at)
		return true;
	return colon - login >= TOKEN_MIN && at - colon <= TOKEN_MIN &&
	       strcspn(login, "@%.") > (size_t)(colon - login);
}

/* A long user's name is not printed, as it may be a secret too. */
static void add_login(struct pc_survey *s, const json_t *host, const char *login, const char *at,
		      const struct pc_setting_source *source)
{
	const char *colon = memchr(login, ':', at - login);
	bool is_token = is_user_a_token(login, colon, at);
	__free char *user = pc_must(strndup(login, is_token ? 0 : colon + 1 - login));
	__free char *after = pc_must(strndup(at, strcspn(at, "/")));
	__free char *left = strlen(user) > TOKEN_MIN ? pc_strdup("[^:@/]*:") :
						       pc_settings_quote(user),
		    *right = pc_settings_quote(after);
	__free char *match = pc_format("://%s([^%s@/[:space:]]+)%s%s", left, is_token ? ":" : "",
				       is_token && colon ? ":[^@/]*" : "", right);

	/* A short name alone is a user's, and a $ stands for a variable. */
	if ((!colon && at - login < TOKEN_MIN) || memchr(login, '$', at - login))
		return;
	pc_survey_add_credential(s, host, source, match);
}

json_t *pc_survey_add_url(struct pc_survey *s, const char *text, const char *preset,
			  const struct pc_setting_source *source)
{
	const char *start = pc_is_url(text) ? strstr(text, "://") + strlen("://") : text;
	size_t len = strcspn(start, "/?#");
	const char *at = memrchr(start, '@', len), *name = at ? at + 1 : start;
	__free char *bare =
		pc_format("%.*s%.*s", (int)(start - text), text, (int)(start + len - name), name);
	__free char *why = pc_text_escape(source->name, strlen(source->name));
	__url struct pc_url url = { 0 };
	json_t *host;

	if (!pc_is_url(text) || pc_url_parse(bare, &url))
		return NULL;
	host = json_object_get(s->hosts, url.host.text);
	if (!host)
		json_object_set_new(s->hosts, url.host.text,
				    host = json_pack("{s:s,s:s,s:[],s:[]}", "rule", url.host.text,
						     "why", why, "presets", "pushes"));
	if (preset && !json_array_size(json_object_get(host, "presets")))
		json_object_set_new(host, "why", json_string(why));
	if (preset)
		json_array_append_new(json_object_get(host, "presets"), json_string(preset));
	if (at)
		add_login(s, host, start, at, source);
	return host;
}

size_t pc_survey_add_urls(struct pc_survey *s, const char *text, const char *preset,
			  const struct pc_setting_source *source)
{
	__strings pc_strings urls = { 0 };

	pc_settings_find(text, "(https?://[^[:space:]\"',|]+)", &urls);
	pc_vec_each(url, &urls)
		pc_survey_add_url(s, *url, preset, source);
	return urls.len;
}

void pc_survey_add_cache(struct pc_survey *s, const char *place, const char *preset, bool is_needed)
{
	__free char *path = path_of(s, place);

	if (!access(path, F_OK))
		json_object_set_new(s->volumes, path, json_string(preset));
	else if (is_needed && pc_path_is_within(path, s->home))
		pc_vec_push(&s->private, pc_format("~%s", path + strlen(s->home)));
	else if (is_needed)
		pc_survey_note(s, "The cache %s does not exist. Make it, and draft this anew.",
			       path);
}

static bool is_stood_for(const struct pc_survey *s, const char *source, const char *login)
{
	__free char *decoded = pc_text_percent_decode(login);

	for (size_t i = 0; i < s->values.len; i += 2) {
		const char *value = s->values.items[i + 1];

		if (!strcmp(s->values.items[i], source) &&
		    (strstr(login, value) || strstr(decoded, value)))
			return true;
	}
	return false;
}

void pc_survey_note_other_logins(struct pc_survey *s)
{
	static const char *const logins[] = { "://([^/:@[:space:]]*:[^@$[:space:]]+)@",
					      "^[^#]*password[[:space:]]+([^[:space:]]+)",
					      "^[^#]*[Aa]uthorization:(.+)" };
	const char *name;
	json_t *text;

	json_object_foreach(s->texts, name, text) {
		__strings pc_strings found = { 0 };

		for (size_t i = 0; i < PC_COUNT(logins); i++)
			pc_settings_find(json_string_value(text), logins[i], &found);
		pc_vec_each(login, &found)
			if (!is_stood_for(s, name, *login))
				pc_survey_note(
					s,
					"%s has a login that stays within the session's reach. Name it under credentials, or take it out.",
					name);
	}
}
