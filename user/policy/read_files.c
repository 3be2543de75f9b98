// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The keys under `volumes` and `secrets`. */
#include <string.h>

#include "policy/glob.h"
#include "policy/reading.h"

/* Sets @second to whether it is the second of two @choices. */
static int read_either(const struct pc_yaml *value, const char *const *choices, bool *second)
{
	int choice = pc_schema_choice(value, choices);

	PC_TRY(choice);
	*second = choice;
	return 0;
}

static int read_write(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_either(value, (const char *const[]){ "allow", "deny", NULL },
			   &r->volume.write_denied);
}

static int read_unknown(struct pc_reader *r, const struct pc_yaml *value)
{
	r->volume.has_unknown = true;
	return read_either(value, (const char *const[]){ "trust", "foreign", NULL },
			   &r->volume.unknown_is_foreign);
}

static int read_mode(struct pc_reader *r, const struct pc_yaml *value)
{
	r->volume.has_mode = true;
	return read_either(value, pc_mode_names, &r->volume.audit);
}

static int read_response(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_response_names);

	PC_TRY(choice);
	r->response = choice;
	return 0;
}

static int read_trust(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_read_check_room(value, r->volume.trust.len));
	PC_TRY(pc_schema_scalar(value, "a group's name"));
	PC_TRY(pc_schema_check(value, pc_policy_check_name(value->text)));
	pc_vec_push(&r->volume.trust, pc_strdup(value->text));
	return 0;
}

/* A list, or one pattern alone. */
static int read_patterns(const struct pc_yaml *value, pc_strings *patterns)
{
	bool is_list = value->kind == PC_YAML_LIST;
	size_t used[PC_GLOB_WORDS] = { 0 };

	for (size_t i = 0; i < (is_list ? value->children.len : 1); i++) {
		const struct pc_yaml *item = is_list ? value->children.items[i] : value;

		PC_TRY(pc_schema_scalar(item, "a pattern, in quotes if it begins with '*'"));
		PC_TRY(pc_schema_check(item, pc_glob_check(used, item->text)));
		pc_vec_push(patterns, pc_strdup(item->text));
	}
	return 0;
}

static int read_ignore(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_patterns(value, &r->volume.ignore);
}

static int read_expect(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_patterns(value, &r->volume.expect);
}

static int read_place(struct pc_reader *r, const struct pc_yaml *value)
{
	if (value->kind != PC_YAML_SCALAR || !pc_policy_persistent_volumes(value->text))
		return pc_read_path(r, value);
	if (!*pc_policy_persistent_volumes(value->text) || strchr(value->text, '/'))
		return pc_fail_at(
			&value->origin,
			"this names no persistent volume; write pv:NAME, or \"pv:*\" for all");
	r->path = value->text;
	return 0;
}

int pc_read_volume(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "path", read_place, PC_KEY_REQUIRED },
		{ "name", pc_read_name },
		{ "write", read_write },
		{ "foreign", read_response },
		{ "trust", read_trust, PC_KEY_LIST },
		{ "unknown", read_unknown },
		{ "ignore", read_ignore },
		{ "expect", read_expect },
		{ "mode", read_mode },
		{ NULL },
	};
	int result;

	r->name = NULL;
	r->response = PC_RESPOND_LOG;
	r->volume = (struct pc_policy_volume){ .origin = value->origin };
	result = value->kind == PC_YAML_SCALAR ? read_place(r, value) :
						 pc_read_map(r, value, keys, "a volume");
	if (result) {
		pc_policy_volume_clear(&r->volume);
		return result;
	}
	r->volume.path = pc_strdup(r->path);
	r->volume.name = r->name ? pc_strdup(r->name) : NULL;
	r->volume.foreign = r->response;
	return pc_schema_check(value, pc_policy_add_volume(r->policy, &r->volume));
}

int pc_read_secret(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "path", pc_read_path, PC_KEY_REQUIRED },
		{ "read", read_response },
		{ NULL },
	};

	r->response = PC_RESPOND_TAINT;
	PC_TRY(pc_read_check_room(value, r->policy->secrets.len));
	PC_TRY(value->kind == PC_YAML_SCALAR ? pc_read_path(r, value) :
					       pc_read_map(r, value, keys, "a secret"));
	pc_vec_push(&r->policy->secrets,
		    (struct pc_policy_secret){ pc_strdup(r->path), r->response, value->origin });
	return 0;
}
