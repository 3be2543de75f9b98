// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/schema.h"

#include <string.h>

struct word_list {
	char text[256];
};

static void add_word(struct word_list *list, const char *word, bool last)
{
	size_t len = strlen(list->text);
	const char *joint = last ? " or " : ", ";

	snprintf(list->text + len, sizeof(list->text) - len, "%s%s", len ? joint : "", word);
}

static struct word_list key_names(const struct pc_key *keys)
{
	struct word_list list = { "" };

	for (; keys->name; keys++)
		add_word(&list, keys->name, !keys[1].name);
	return list;
}

/* The index in map->children of the first key called @name, or the number of children. */
static size_t find_key(const struct pc_yaml *map, const char *name)
{
	size_t i = 0;

	while (i < map->children.len && strcmp(map->children.items[i]->text, name) != 0)
		i += 2;
	return i;
}

static int check_keys(const struct pc_yaml *map, const struct pc_key *keys, const char *what)
{
	for (size_t i = 0; i < map->children.len; i += 2) {
		const struct pc_yaml *name = map->children.items[i];
		const struct pc_key *key = keys;

		if (!name->text)
			return pc_fail_at(
				&name->origin,
				"a key must be a word; if this is an IPv6 rule, put it in quotes");
		while (key->name && strcmp(key->name, name->text) != 0)
			key++;
		if (!key->name)
			return pc_fail_at(&name->origin, "unknown key '%.80s' in %s; use %s",
					  name->text, what, key_names(keys).text);
		if (find_key(map, name->text) != i)
			return pc_fail_at(&name->origin, "'%s' is given twice; merge the two",
					  name->text);
	}
	return 0;
}

int pc_schema_map(struct pc_reader *reader, const struct pc_yaml *map, const struct pc_key *keys,
		  const char *what, bool included)
{
	if (map->kind != PC_YAML_MAP)
		return pc_fail_at(&map->origin, "%s must be a map of the keys %s", what,
				  key_names(keys).text);
	PC_TRY(check_keys(map, keys, what));
	for (const struct pc_key *key = keys; key->name; key++) {
		size_t at = find_key(map, key->name);
		const struct pc_yaml *value =
			at < map->children.len ? map->children.items[at + 1] : NULL;

		if (!value || (value->kind == PC_YAML_NULL && !(key->flags & PC_KEY_NOT_NULL))) {
			if (key->flags & PC_KEY_REQUIRED)
				return pc_fail_at(&map->origin, "%s needs '%s'; add it", what,
						  key->name);
			continue;
		}
		if (included && (key->flags & PC_KEY_MAIN_ONLY))
			return pc_fail_at(
				&map->children.items[at]->origin,
				"an included file can only add to lists; set '%s' in the main policy",
				key->name);
		PC_TRY(key->flags & PC_KEY_LIST ? pc_schema_list(reader, value, key->read) :
						  key->read(reader, value));
	}
	return 0;
}

int pc_schema_list(struct pc_reader *reader, const struct pc_yaml *list, pc_read_fn *read)
{
	if (list->kind != PC_YAML_LIST)
		return read(reader, list);
	pc_vec_each(item, &list->children)
		PC_TRY(read(reader, *item));
	return 0;
}

int pc_schema_scalar(const struct pc_yaml *value, const char *what)
{
	if (value->kind != PC_YAML_SCALAR)
		return pc_fail_at(&value->origin, "this is %s; write %s",
				  value->text ? "empty" : "a list or a map", what);
	return 0;
}

int pc_schema_choice(const struct pc_yaml *value, const char *const *choices)
{
	struct word_list list = { "" };

	for (int i = 0; choices[i]; i++) {
		if (value->text && !strcasecmp(value->text, choices[i]))
			return i;
		add_word(&list, choices[i], !choices[i + 1]);
	}
	PC_TRY(pc_schema_scalar(value, list.text));
	return pc_fail_at(&value->origin, "'%.80s' is not a choice here; write %s", value->text,
			  list.text);
}

int pc_schema_bool(const struct pc_yaml *value, bool *result)
{
	int choice = pc_schema_choice(
		value, (const char *const[]){ "true", "false", "yes", "no", "on", "off", NULL });

	PC_TRY(choice);
	*result = choice % 2 == 0;
	return 0;
}
