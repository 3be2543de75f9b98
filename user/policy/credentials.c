// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/credentials.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/reading.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define NAME_LENGTH_MAX 64
#define MATCH_LENGTH_MAX 512

static const char *const after_taint[] = { "revoke", "keep", NULL };

void pc_policy_credential_clear(struct pc_policy_credential *credential)
{
	free(credential->env);
	free(credential->from);
	free(credential->match);
	pc_policy_rules_clear(&credential->hosts);
	pc_strings_clear(&credential->headers);
	pc_strings_clear(&credential->files);
}

json_t *pc_policy_credential_to_json(const struct pc_policy_credential *credential)
{
	json_t *hosts = json_array();

	pc_vec_each(host, &credential->hosts)
		json_array_append_new(hosts, json_string(host->text));
	return json_pack("{s:s,s:o*,s:s*,s:o,s:o,s:o*,s:s}", "env", credential->env, "from",
			 credential->from ? pc_json_text(credential->from) : NULL, "match",
			 credential->match, "hosts", hosts, "headers",
			 pc_json_strings(&credential->headers), "files",
			 credential->files.len ? pc_json_strings(&credential->files) : NULL,
			 "tainted", after_taint[credential->outlasts_taint]);
}

static struct pc_policy_credential *being_read(const struct pc_reader *r)
{
	return &r->policy->credentials.items[r->policy->credentials.len - 1];
}

/* Someone may write NAME=value here, so the text is not repeated. */
static int read_env(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "the name of a variable"));
	if (!*value->text || value->text[strspn(value->text, LETTERS DIGITS "_")] ||
	    isdigit((uint8_t)*value->text) || strlen(value->text) > NAME_LENGTH_MAX)
		return pc_fail_at(
			&value->origin,
			"this is not the name of a variable; write one like API_TOKEN, and never its value");
	pc_vec_each(other, &r->policy->credentials)
		if (other->env && !strcmp(other->env, value->text))
			return pc_fail_at(&value->origin,
					  "two credentials are named %s; merge the two",
					  value->text);
	being_read(r)->env = pc_strdup(value->text);
	return 0;
}

static int read_from(struct pc_reader *r, const struct pc_yaml *value)
{
	__free char *named = NULL;

	PC_TRY(pc_schema_scalar(value, "a file name"));
	PC_TRY(pc_schema_check(value, pc_place_check(value->text)));
	named = pc_read_named_file(value);
	being_read(r)->from =
		strchr("/~", *value->text) ? pc_strdup(value->text) : pc_path_resolve(named, false);
	return 0;
}

/* Counted repeats and back references can keep the C library busy for good. */
static int read_match(struct pc_reader *r, const struct pc_yaml *value)
{
	bool is_good;
	regex_t compiled;

	PC_TRY(pc_schema_scalar(value, "a regular expression, in quotes"));
	is_good = strlen(value->text) <= MATCH_LENGTH_MAX && !strchr(value->text, '{');
	for (const char *at = value->text; (at = strchr(at, '\\')) && at[1]; at += 2)
		is_good &= !isdigit((uint8_t)at[1]);
	is_good = is_good && !regcomp(&compiled, value->text, REG_EXTENDED | REG_NEWLINE);
	if (is_good) {
		is_good = compiled.re_nsub == 1;
		regfree(&compiled);
	}
	if (!is_good)
		return pc_fail_at(
			&value->origin,
			"write a regular expression with one group, for the value, and with no { or \\1, as in '^token=(.+)$'");
	being_read(r)->match = pc_strdup(value->text);
	return 0;
}

static int read_host(struct pc_reader *r, const struct pc_yaml *value)
{
	pc_policy_rules *hosts = &being_read(r)->hosts;
	struct pc_policy_rule rule;

	PC_TRY(pc_read_check_room(value, hosts->len));
	PC_TRY(pc_schema_scalar(value, "a rule, in quotes if it begins with '[' or '*'"));
	PC_TRY(pc_schema_check(value, pc_rule_parse(value->text, PC_LIST_ALLOW, &rule)));
	rule.origin = value->origin;
	pc_vec_push(hosts, rule);
	return pc_read_check_inspectable(value, &rule);
}

static int read_header(struct pc_reader *r, const struct pc_yaml *value)
{
	static const char *const framing[] = { "host",	      "content-length",	   "connection",
					       "destination", "transfer-encoding", NULL };
	pc_strings *headers = &being_read(r)->headers;
	char *name;

	PC_TRY(pc_read_check_room(value, headers->len));
	PC_TRY(pc_schema_scalar(value, "the name of a header"));
	name = pc_strdup(value->text);
	pc_vec_push(headers, name);
	for (char *c = name; *c; c++)
		*c = (char)tolower((uint8_t)*c);
	if (!*name || name[strspn(name, LETTERS DIGITS "-_")] || pc_text_choice(name, framing) >= 0)
		return pc_fail_at(
			&value->origin,
			"this is no header that could carry a credential; write its name alone, like X-Api-Key");
	return 0;
}

static int read_file(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_read_place(value, &being_read(r)->files);
}

static int read_tainted(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, after_taint);

	PC_TRY(choice);
	being_read(r)->outlasts_taint = choice;
	return 0;
}

int pc_read_credential(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "env", read_env, PC_KEY_REQUIRED },
		{ "from", read_from, PC_KEY_NOT_NULL },
		{ "match", read_match, PC_KEY_NOT_NULL },
		{ "hosts", read_host, PC_KEY_LIST | PC_KEY_REQUIRED },
		{ "headers", read_header, PC_KEY_LIST },
		{ "files", read_file, PC_KEY_LIST },
		{ "tainted", read_tainted },
		{ NULL },
	};

	if (r->policy->credentials.len == PC_CREDENTIALS_MAX)
		return pc_fail_at(&value->origin, "there are more than %d credentials; list fewer",
				  PC_CREDENTIALS_MAX);
	pc_vec_push(&r->policy->credentials,
		    (struct pc_policy_credential){ .origin = value->origin });
	PC_TRY(pc_read_map(r, value, keys, "a credential"));
	if (!being_read(r)->hosts.len)
		return pc_fail_at(&value->origin, "a credential needs 'hosts'; name at least one");
	if (!being_read(r)->headers.len)
		pc_vec_push(&being_read(r)->headers, pc_strdup("authorization"));
	return 0;
}
