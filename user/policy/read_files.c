// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The keys under `volumes` and `secrets`. */
#include <string.h>

#include "base/text.h"
#include "policy/glob.h"
#include "policy/presets.h"
#include "policy/reading.h"
#include "policy/url.h"

#define PRIVATE_SIZE_MIN (1ULL << 20)
#define PRIVATE_SIZE_MAX (1ULL << 40)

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
	int choice = pc_schema_choice(value, pc_write_names);

	PC_TRY(choice);
	r->access->write = choice;
	r->access->stated |= PC_ACCESS_WRITE;
	return 0;
}

static int read_private_size(struct pc_reader *r, const struct pc_yaml *value)
{
	uint64_t *size = &r->volume.private_size;

	PC_TRY(pc_schema_scalar(value, "a size, such as 2GiB"));
	PC_TRY(pc_schema_check(value, pc_text_size(value->text, size)));
	if (*size < PRIVATE_SIZE_MIN || *size > PRIVATE_SIZE_MAX)
		return pc_fail_at(&value->origin,
				  "'%.80s' is not a usable size; write 1MiB to 1024GiB",
				  value->text);
	return 0;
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

static int read_foreign(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(read_response(r, value));
	r->access->foreign = r->response;
	r->access->stated |= PC_ACCESS_FOREIGN;
	return 0;
}

static int read_exec(struct pc_reader *r, const struct pc_yaml *value)
{
	const char *choices[1 + PC_RESPONSES + 1] = { PC_NO_EXEC_ACTION };
	int choice;

	memcpy(choices + 1, pc_response_names, PC_RESPONSES * sizeof(*choices));
	choice = pc_schema_choice(value, choices);
	PC_TRY(choice);
	r->access->has_exec = choice;
	r->access->exec = choice ? choice - 1 : PC_RESPOND_LOG;
	r->access->stated |= PC_ACCESS_EXEC;
	return 0;
}

static int read_trusted_group(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_read_check_room(value, r->access->trust.len));
	PC_TRY(pc_schema_scalar(value, "a group's name, or a pattern in quotes"));
	PC_TRY(pc_schema_check(value, pc_policy_check_name(value->text)));
	pc_vec_push(&r->access->trust, pc_strdup(value->text));
	return 0;
}

/* In a list, that word is a group's name like any other. */
static int read_trust(struct pc_reader *r, const struct pc_yaml *value)
{
	r->access->stated |= PC_ACCESS_TRUST;
	r->access->trusts_nobody =
		value->kind == PC_YAML_SCALAR && !strcasecmp(value->text, PC_TRUST_NOBODY);
	return r->access->trusts_nobody ? 0 : pc_schema_list(r, value, read_trusted_group);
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

static int read_match(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(read_patterns(value, &r->path_rule.match));
	return r->path_rule.match.len ?
		       0 :
		       pc_fail_at(&value->origin, "this matches nothing; write a pattern");
}

/* Takes @rule over, also on failure. */
static int add_path_rule(struct pc_policy_volume *volume, struct pc_path_rule *rule)
{
	if (volume->paths.len < PC_PATH_RULES_MAX) {
		pc_vec_push(&volume->paths, *rule);
		return 0;
	}
	pc_path_rule_clear(rule);
	return pc_fail(EINVAL, "the volume has more than %d rules in paths; merge some",
		       PC_PATH_RULES_MAX);
}

static int read_path_rule(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "match", read_match, PC_KEY_REQUIRED },
		{ "write", read_write },
		{ "foreign", read_foreign },
		{ "trust", read_trust },
		{ "exec", read_exec },
		{ NULL },
	};
	int result;

	r->path_rule = (struct pc_path_rule){ 0 };
	r->access = &r->path_rule.access;
	result = pc_read_map(r, value, keys, "a rule in paths");
	r->access = &r->volume.access;
	if (result)
		pc_path_rule_clear(&r->path_rule);
	return result ?: pc_schema_check(value, add_path_rule(&r->volume, &r->path_rule));
}

static int read_preset(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_preset_names);

	PC_TRY(choice);
	r->volume.preset = pc_preset_names[choice];
	r->preset_text = pc_preset_texts[choice];
	return 0;
}

static int merge_patterns(pc_strings *own, const pc_strings *more)
{
	size_t used[PC_GLOB_WORDS] = { 0 };

	pc_vec_each(pattern, more)
		if (!pc_strings_contain(own, *pattern))
			pc_vec_push(own, pc_strdup(*pattern));
	pc_vec_each(pattern, own)
		PC_TRY(pc_glob_check(used, *pattern));
	return 0;
}

/* A rule that only adds to the guard on some paths, as with `write: deny`, must not lift it. */
static int pass_guard_on(struct pc_policy_volume *volume, const struct pc_path_rule *guard)
{
	__free struct pc_glob *guarded = NULL;

	PC_TRY(pc_glob_compile(&guard->match, "", &guarded));
	pc_vec_each(rule, &volume->paths) {
		struct pc_access *access = &rule->access;
		bool is_within = guard->access.trusts_nobody && !(access->stated & PC_ACCESS_TRUST);

		pc_vec_each(pattern, &rule->match)
			is_within &= pc_glob_covers(guarded, *pattern);
		if (!is_within)
			continue;
		if (!(access->stated & PC_ACCESS_FOREIGN))
			access->foreign = guard->access.foreign;
		access->trusts_nobody = true;
		access->stated |= PC_ACCESS_TRUST | PC_ACCESS_FOREIGN;
	}
	return 0;
}

static bool has_rule_like(const struct pc_policy_volume *volume, const struct pc_path_rule *other)
{
	pc_vec_each(rule, &volume->paths) {
		bool has_all = !(other->access.stated & ~rule->access.stated);

		pc_vec_each(pattern, &other->match)
			has_all &= pc_strings_contain(&rule->match, *pattern);
		if (has_all)
			return true;
	}
	return false;
}

/* Merging twice changes nothing more, so the normal form reads back the same. */
static int merge_preset(struct pc_policy_volume *volume, struct pc_policy_volume *preset)
{
	if (!(volume->access.stated & PC_ACCESS_EXEC)) {
		volume->access.exec = preset->access.exec;
		volume->access.has_exec = preset->access.has_exec;
	}
	pc_vec_each(stated, &preset->paths) {
		struct pc_path_rule rule = *stated;

		rule.access.foreign =
			pc_response_stronger(rule.access.foreign, volume->access.foreign);
		PC_TRY(pass_guard_on(volume, &rule));
		if (has_rule_like(volume, &rule))
			continue;
		*stated = (struct pc_path_rule){ 0 };
		PC_TRY(add_path_rule(volume, &rule));
	}
	return merge_patterns(&volume->ignore, &preset->ignore) ?:
		       merge_patterns(&volume->expect, &preset->expect);
}

static int expand_preset(struct pc_policy_volume *volume, const char *text)
{
	static const struct pc_key keys[] = {
		{ "ignore", read_ignore },
		{ "expect", read_expect },
		{ "exec", read_exec },
		{ "paths", read_path_rule, PC_KEY_LIST },
		{ NULL },
	};
	__cleanup(pc_document_clear) struct pc_document document = { 0 };
	struct pc_reader reader = { .access = &reader.volume.access };
	int result = pc_document_parse(&document, volume->preset, text, strlen(text), 0) ?:
			     pc_read_map(&reader, document.root, keys, "a preset")	 ?:
			     merge_preset(volume, &reader.volume);

	pc_policy_volume_clear(&reader.volume);
	return result ? pc_context(result, "with the preset %s", volume->preset) : 0;
}

static int read_place(struct pc_reader *r, const struct pc_yaml *value)
{
	if (value->text && pc_is_url(value->text))
		return pc_fail_at(&value->origin, "this is no directory; write 'url: %.300s'",
				  value->text);
	if (!value->text || value->kind != PC_YAML_SCALAR ||
	    !pc_policy_persistent_volumes(value->text))
		return pc_read_path(r, value);
	if (!*pc_policy_persistent_volumes(value->text) || strchr(value->text, '/'))
		return pc_fail_at(
			&value->origin,
			"this names no persistent volume; write pv:NAME, or \"pv:*\" for all");
	r->path = value->text;
	return 0;
}

static int read_url(struct pc_reader *r, const struct pc_yaml *value)
{
	__request_path struct pc_request_path path = { 0 };
	__url struct pc_url url = { 0 };

	PC_TRY(pc_schema_scalar(value, "a URL"));
	if (r->path)
		return pc_fail_at(&value->origin,
				  "a volume has either 'path' or 'url'; remove one");
	PC_TRY(pc_schema_check(value, pc_url_parse_place(value->text, &url, &path)));
	if (strchr(path.text, '*'))
		return pc_fail_at(
			&value->origin,
			"a volume's URL takes no pattern; it covers all that is below it");
	r->volume.path = pc_format("%s%.*s", url.origin,
				   (int)strlen(url.target) - (strrchr(url.target, '/')[1] ? 0 : 1),
				   url.target);
	return 0;
}

static int read_layout(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_layout_names);

	PC_TRY(choice);
	r->volume.layout = choice;
	return 0;
}

static int read_pull_through(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_patterns(value, &r->volume.pull_through);
}

static int check_kind(const struct pc_policy_volume *volume)
{
	struct pc_access strictest = pc_volume_strictest(volume);

	if (!volume->path)
		return pc_fail(EINVAL, "a volume needs 'path' or 'url'; add one");
	if (!pc_volume_is_url(volume))
		return volume->layout || volume->pull_through.len ?
			       pc_fail(EINVAL,
				       "layout and pull_through are for a volume with 'url'") :
			       0;
	if (volume->preset)
		return pc_fail(EINVAL,
			       "a preset describes a directory; behind a URL, use 'layout'");
	if (strictest.write == PC_WRITE_PRIVATE || volume->private_size)
		return pc_fail(EINVAL,
			       "a volume behind a URL cannot be private; write 'write: deny'");
	if (strictest.has_exec)
		return pc_fail(EINVAL, "nothing behind a URL is run from there; remove 'exec'");
	return 0;
}

int pc_read_volume(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "path", read_place },
		{ "url", read_url },
		{ "name", pc_read_name },
		{ "preset", read_preset },
		{ "write", read_write },
		{ "private_size", read_private_size },
		{ "foreign", read_foreign },
		{ "trust", read_trust },
		{ "exec", read_exec },
		{ "unknown", read_unknown },
		{ "ignore", read_ignore },
		{ "expect", read_expect },
		{ "paths", read_path_rule, PC_KEY_LIST },
		{ "mode", read_mode },
		{ "layout", read_layout },
		{ "pull_through", read_pull_through },
		{ NULL },
	};
	int result;

	r->name = r->path = NULL;
	r->volume = (struct pc_policy_volume){ .origin = value->origin };
	r->access = &r->volume.access;
	result = value->kind == PC_YAML_SCALAR ? read_place(r, value) :
						 pc_read_map(r, value, keys, "a volume");
	if (!result && r->path)
		r->volume.path = pc_strdup(r->path);
	result = result ?: pc_schema_check(value, check_kind(&r->volume));
	if (!result && r->volume.preset)
		result = pc_schema_check(value, expand_preset(&r->volume, r->preset_text));
	if (result) {
		pc_policy_volume_clear(&r->volume);
		return result;
	}
	r->volume.name = r->name ? pc_strdup(r->name) : NULL;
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
	if (r->response == PC_RESPOND_MISS)
		return pc_fail_at(&value->origin,
				  "only a volume's files can miss; write 'read: deny'");
	pc_vec_push(&r->policy->secrets,
		    (struct pc_policy_secret){ pc_strdup(r->path), r->response, value->origin });
	return 0;
}
