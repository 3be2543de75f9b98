// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/stored.h"

#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "policy/reader.h"
#include "policy/warnings.h"

#define NAMES_SHOWN 10

static const struct part {
	const char *title;
	const char *section, *key; /* where it is; the section may be NULL */
	const char *name_key;	   /* in an entry that is an object */
} parts[] = {
	{ "allow rules", "network", "allow", "host" },
	{ "deny rules", "network", "deny", "host" },
	{ "proxies", "network", "proxies", "host" },
	{ "sockets", "network", "sockets" },
	{ "resolvers", "network", "resolvers" },
	{ "upstream CAs", "network", "upstream_ca" },
	{ "record types", "network", "record_types" },
	{ "tainted.allow rules", "tainted", "allow", "host" },
	{ "tainted.ask rules", "tainted", "ask" },
	{ "credentials", NULL, "credentials", "env" },
	{ "volumes", NULL, "volumes", "path" },
	{ "secrets", NULL, "secrets", "path" },
};

static bool has_path(const json_t *volumes, const char *path)
{
	for (size_t i = 0; i < json_array_size(volumes); i++)
		if (pc_json_is(json_array_get(volumes, i), "path", path))
			return true;
	return false;
}

/* A relative one has no settings, and so no name. Where two are one directory, the first counts. */
json_t *pc_policy_resolve_volumes(const json_t *document, const json_t *volumes)
{
	json_t *copy = json_deep_copy(document), *kept = json_array(), *volume;
	bool any_relative = false;
	size_t i;

	json_array_foreach(json_object_get(document, "volumes"), i, volume) {
		const char *path = pc_json_string(volume, "path");

		if (*path == '/' || pc_json_has(volume, "url") ||
		    pc_policy_persistent_volumes(path))
			json_array_append(kept, volume);
		else
			any_relative = true;
	}
	json_array_foreach(volumes, i, volume) {
		const char *path = pc_json_string(volume, "path");

		if (any_relative && *path == '/' && pc_json_is(volume, "name", path) &&
		    !has_path(kept, path))
			json_array_append_new(kept, json_pack("{s:s}", "path", path));
	}
	json_object_set_new(copy, "volumes", kept);
	return copy;
}

/* A second rule with the same text could lift the limits of the first. */
static int add_rule(struct pc_policy *policy, const char *text)
{
	struct pc_policy_rule rule;

	pc_vec_each(old, &policy->rules)
		if (old->list == PC_LIST_ALLOW && !old->granted && !strcmp(old->text, text))
			return 0;
	PC_TRY(pc_rule_parse(text, PC_LIST_ALLOW, &rule));
	return pc_policy_add_rule(policy, &rule);
}

/* The inner volume's settings count, and these would be the defaults. */
static int check_is_apart(const struct pc_policy *policy, const char *path)
{
	__free char *inner = pc_path_resolve(path, true);

	pc_vec_each(old, &policy->volumes) {
		__free char *outer = pc_path_resolve(old->path, true);

		if (pc_path_is_within(inner, outer) && strcmp(inner, outer) != 0)
			return pc_fail(
				EINVAL,
				"%s is part of its volume %s already, and would lose that one's settings",
				path, old->path);
	}
	return 0;
}

static void warn_of_idle_additions(const struct pc_policy *sum)
{
	__strings pc_strings warnings = { 0 };

	pc_policy_idle_warnings(sum, &warnings);
	pc_vec_each(line, &warnings)
		if (pc_text_starts_with(*line, "--allow"))
			pc_say_plain(*line);
}

int pc_policy_extend(const json_t *document, const struct pc_policy *more,
		     struct pc_policy **policy)
{
	__free char *text = pc_must(json_dumps(document, JSON_COMPACT));
	__policy struct pc_policy *sum = NULL;

	PC_TRY(pc_policy_parse("its present policy", text, strlen(text), &sum));
	pc_vec_each(rule, &more->rules)
		PC_TRY(add_rule(sum, rule->text));
	pc_vec_each(volume, &more->volumes)
		PC_TRY(check_is_apart(sum, volume->path));
	pc_vec_each(volume, &more->volumes)
		PC_TRY(pc_policy_add_volume(
			sum, &(struct pc_policy_volume){ .path = pc_strdup(volume->path) }));
	if (more->rules.len)
		warn_of_idle_additions(sum);
	*policy = pc_take(sum);
	return 0;
}

/* An object with the settings of each entry under its name. */
static json_t *entries_of(const json_t *document, const struct part *part)
{
	const json_t *section = part->section ? json_object_get(document, part->section) : document;
	json_t *entries = json_object(), *entry;
	size_t i;

	json_array_foreach(json_object_get(section, part->key), i, entry) {
		const char *key = pc_json_has(entry, "url") ? "url" : part->name_key;
		const char *name = json_string_value(entry) ?: pc_json_string(entry, key);

		if (!json_object_get(entries, name))
			json_object_set_new(entries, name, json_object());
		json_object_update(json_object_get(entries, name), entry);
		json_object_del(json_object_get(entries, name), key);
	}
	return entries;
}

/* Appends the keys that @after lacks, as settings of @owner unless that is NULL. */
static void find_missing(json_t *before, const json_t *after, const char *owner, pc_strings *names)
{
	const char *key;
	json_t *value;

	json_object_foreach(before, key, value)
		if (!json_object_get(after, key))
			pc_vec_push(names,
				    owner ? pc_format("%s of %s", key, owner) : pc_strdup(key));
}

static bool warn(const char *title, const pc_strings *names)
{
	__free char *list = pc_strdup(names->len ? names->items[0] : "");
	__free char *rest = pc_format(" and %zu more", names->len - NAMES_SHOWN);

	for (size_t i = 1; i < names->len && i < NAMES_SHOWN; i++)
		pc_text_append(&list, ", ", names->items[i]);
	if (names->len)
		pc_say("warning: the new policy drops these %s: %s%s", title, list,
		       names->len > NAMES_SHOWN ? rest : "");
	return names->len;
}

static bool warn_of_part(const json_t *before, const json_t *after, const struct part *part)
{
	json_auto_t *old = entries_of(before, part), *new = entries_of(after, part);
	__strings pc_strings names = { 0 };
	const char *name;
	json_t *settings;

	json_object_foreach(old, name, settings)
		if (json_object_get(new, name))
			find_missing(settings, json_object_get(new, name), name, &names);
	find_missing(old, new, NULL, &names);
	return warn(part->title, &names);
}

/* The normal form always has these, so one is dropped when it falls back to its default. */
static bool warn_of_settings(const json_t *before, const json_t *after)
{
	static const char *const keys[] = { "loopback", "dns_grace" };
	__policy struct pc_policy *empty = pc_policy_new();
	json_auto_t *defaults = pc_policy_to_json(empty);
	__strings pc_strings names = { 0 };

	if (pc_json_is(before, "mode", "audit") && !pc_json_is(after, "mode", "audit"))
		pc_vec_push(&names, pc_strdup("audit mode"));
	for (size_t i = 0; i < PC_COUNT(keys); i++) {
		const char *usual = pc_json_string(json_object_get(defaults, "network"), keys[i]);

		if (!pc_json_is(json_object_get(before, "network"), keys[i], usual) &&
		    pc_json_is(json_object_get(after, "network"), keys[i], usual))
			pc_vec_push(&names, pc_strdup(keys[i]));
	}
	return warn("settings", &names);
}

bool pc_policy_warn_of_dropped(const json_t *before, const json_t *after)
{
	__strings pc_strings responses = { 0 }, approvals = { 0 };
	bool any = false;

	for (size_t i = 0; i < PC_COUNT(parts); i++)
		any |= warn_of_part(before, after, &parts[i]);
	find_missing(json_object_get(before, "respond"), json_object_get(after, "respond"), NULL,
		     &responses);
	any |= warn("responses", &responses);
	find_missing(json_object_get(before, "approvals"), json_object_get(after, "approvals"),
		     NULL, &approvals);
	any |= warn("settings of approvals", &approvals);
	any |= warn_of_settings(before, after);
	return any;
}
