// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/json.h"

#include <string.h>

#include "base/text.h"

const char *pc_json_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

int64_t pc_json_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool pc_json_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

bool pc_json_has(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return value && !json_is_null(value);
}

bool pc_json_is(const json_t *object, const char *key, const char *word)
{
	return !strcmp(pc_json_string(object, key), word);
}

bool pc_json_contains(const json_t *array, const json_t *value)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_equal(json_array_get(array, i), value))
			return true;
	return false;
}

static int compare_at(const void *left, const void *right, void *key)
{
	int64_t a = pc_json_number(*(json_t *const *)left, key);
	int64_t b = pc_json_number(*(json_t *const *)right, key);

	return (a > b) - (a < b);
}

void pc_json_sort(json_t *array, const char *key)
{
	__vec PC_VEC(json_t *) items = { 0 };

	for (size_t i = 0; i < json_array_size(array); i++)
		pc_vec_push(&items, json_incref(json_array_get(array, i)));
	if (items.len)
		qsort_r(items.items, items.len, sizeof(void *), compare_at, (void *)key);
	for (size_t i = 0; i < items.len; i++)
		json_array_set_new(array, i, items.items[i]);
}

struct pc_id_text pc_id_format(uint64_t id)
{
	struct pc_id_text out = { "" };

	for (size_t at = sizeof(out.text) - 1; at--; id >>= 4)
		out.text[at] = "0123456789abcdef"[id & 0xf];
	return out;
}

json_t *pc_json_from_id(uint64_t id)
{
	return id ? json_string_nocheck(pc_id_format(id).text) : json_null();
}

uint64_t pc_json_id(const json_t *object, const char *key)
{
	return strtoull(pc_json_string(object, key), NULL, 16);
}

json_t *pc_json_text(const char *text)
{
	return pc_text_json(text, strlen(text));
}

json_t *pc_json_strings(const pc_strings *strings)
{
	json_t *list = json_array();

	pc_vec_each(text, strings)
		json_array_append_new(list, pc_json_text(*text));
	return list;
}

char *pc_json_dump(const json_t *value)
{
	return pc_must(json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY));
}

void pc_json_to_strings(const json_t *array, pc_strings *strings)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		pc_vec_push(strings, pc_strdup(json_string_value(json_array_get(array, i)) ?: ""));
}
