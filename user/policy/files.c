// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/files.h"

#include <string.h>

#include "base/text.h"
#include "policy/pattern.h"
#include "policy/url.h"

const char *const pc_response_names[] = {
	[PC_RESPOND_LOG] = "log",
	[PC_RESPOND_ALERT] = "alert",
	[PC_RESPOND_TAINT] = "taint",
	[PC_RESPOND_DENY] = "deny",
	[PC_RESPOND_KILL] = "kill",
	[PC_RESPOND_MISS] = "miss",
	NULL,
};

const char *const pc_write_names[] = { "allow", "deny", "private", NULL };
const char *const pc_layout_names[] = { "path", "npm", "oci", NULL };
const char *const pc_intervention_names[] = { "isolate", "freeze", "kill", "thaw", NULL };
const char *const pc_mode_names[] = { "enforce", "audit", NULL };

void pc_path_rule_clear(struct pc_path_rule *rule)
{
	pc_strings_clear(&rule->match);
	pc_strings_clear(&rule->access.trust);
}

void pc_policy_volume_clear(struct pc_policy_volume *volume)
{
	free(volume->path);
	free(volume->name);
	pc_vec_each(rule, &volume->paths)
		pc_path_rule_clear(rule);
	free(volume->paths.items);
	pc_strings_clear(&volume->access.trust);
	pc_strings_clear(&volume->ignore);
	pc_strings_clear(&volume->expect);
	pc_strings_clear(&volume->pull_through);
}

bool pc_volume_is_url(const struct pc_policy_volume *volume)
{
	return pc_is_url(volume->path);
}

struct pc_access pc_volume_access(const struct pc_policy_volume *volume, size_t number)
{
	const struct pc_access *own =
		number ? &volume->paths.items[number - 1].access : &volume->access;
	struct pc_access access = volume->access;

	if (own->stated & PC_ACCESS_WRITE)
		access.write = own->write;
	if (own->stated & PC_ACCESS_FOREIGN)
		access.foreign = own->foreign;
	if (own->stated & PC_ACCESS_TRUST) {
		access.trust = own->trust;
		access.trusts_nobody = own->trusts_nobody;
	}
	if (own->stated & PC_ACCESS_EXEC) {
		access.exec = own->exec;
		access.has_exec = own->has_exec;
	}
	return access;
}

struct pc_access pc_volume_strictest(const struct pc_policy_volume *volume)
{
	struct pc_access strictest = { 0 };

	for (size_t number = 0; number <= volume->paths.len; number++) {
		struct pc_access access = pc_volume_access(volume, number);

		if (access.write > strictest.write)
			strictest.write = access.write;
		strictest.foreign = pc_response_stronger(strictest.foreign, access.foreign);
		strictest.exec = pc_response_stronger(strictest.exec, access.exec);
		strictest.has_exec |= access.has_exec;
		strictest.trusts_nobody |= access.trusts_nobody;
	}
	return strictest;
}

bool pc_trust_is_pattern(const char *entry)
{
	return strpbrk(entry, "*?[");
}

static bool is_for_forks(const char *text)
{
	return !strcmp(strrchr(text, ':') ?: "", PC_FORK_SUFFIX);
}

/* A fork's job can have the ref of a branch, so a pattern for branches must not let it in. */
bool pc_trust_matches(const char *entry, const char *group)
{
	return !strcmp(entry, group) ||
	       (is_for_forks(entry) >= is_for_forks(group) && pc_pattern_matches(entry, group));
}

bool pc_access_trusts(const struct pc_access *access, const char *own_group, const char *group)
{
	if (access->trusts_nobody || !*group)
		return false;
	pc_vec_each(entry, &access->trust)
		if (pc_trust_matches(*entry, group))
			return true;
	return !strcmp(group, own_group);
}

static json_t *list_or_none(const pc_strings *list)
{
	return list->len ? pc_json_strings(list) : NULL;
}

static void add_access(json_t *object, const struct pc_access *access, unsigned int keys)
{
	const char *exec = access->has_exec ? pc_response_names[access->exec] : PC_NO_EXEC_ACTION;

	if (keys & PC_ACCESS_WRITE)
		json_object_set_new(object, "write", json_string(pc_write_names[access->write]));
	if (keys & PC_ACCESS_FOREIGN)
		json_object_set_new(object, "foreign",
				    json_string(pc_response_names[access->foreign]));
	if (keys & PC_ACCESS_TRUST)
		json_object_set_new(object, "trust",
				    access->trusts_nobody ? json_string(PC_TRUST_NOBODY) :
							    pc_json_strings(&access->trust));
	if (keys & PC_ACCESS_EXEC)
		json_object_set_new(object, "exec", json_string(exec));
}

static json_t *paths_or_none(const struct pc_policy_volume *volume)
{
	json_t *rules = volume->paths.len ? json_array() : NULL;

	pc_vec_each(rule, &volume->paths) {
		json_t *object = json_pack("{s:o}", "match", pc_json_strings(&rule->match));

		add_access(object, &rule->access, rule->access.stated);
		json_array_append_new(rules, object);
	}
	return rules;
}

json_t *pc_policy_volume_to_json(const struct pc_policy_volume *v)
{
	const char *unknown = v->unknown_is_foreign ? "foreign" : "trust";
	const struct pc_access *access = &v->access;
	json_t *object =
		json_pack("{s:o,s:s*,s:s*,s:s*,s:o*}", pc_volume_is_url(v) ? "url" : "path",
			  pc_json_text(v->path), "name", v->name, "preset", v->preset, "layout",
			  v->layout ? pc_layout_names[v->layout] : NULL, "pull_through",
			  list_or_none(&v->pull_through));

	add_access(object, access,
		   (access->write ? PC_ACCESS_WRITE : 0) |
			   (access->foreign ? PC_ACCESS_FOREIGN : 0) |
			   (access->trust.len || access->trusts_nobody ? PC_ACCESS_TRUST : 0) |
			   (access->has_exec || v->preset ? PC_ACCESS_EXEC : 0));
	json_object_update_new(
		object,
		json_pack("{s:s*,s:o*,s:o*,s:o*,s:o*,s:s*}", "unknown",
			  v->has_unknown ? unknown : NULL, "ignore", list_or_none(&v->ignore),
			  "expect", list_or_none(&v->expect), "paths", paths_or_none(v),
			  "private_size",
			  v->private_size ? json_integer((json_int_t)v->private_size) : NULL,
			  "mode", v->has_mode ? pc_mode_names[v->audit] : NULL));
	return object;
}

const char *pc_policy_persistent_volumes(const char *path)
{
	return pc_text_starts_with(path, "pv:") ? path + sizeof("pv:") - 1 : NULL;
}
