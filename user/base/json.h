/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Small helpers over jansson. */
#pragma once

#include "base/memory.h"

/* Bytes that are not UTF-8 become U+FFFD. */
json_t *pc_json_text(const char *text);
json_t *pc_json_strings(const pc_strings *strings);

/* Appends the strings of @array. */
void pc_json_to_strings(const json_t *array, pc_strings *strings);

/* The string at @key, or "". */
const char *pc_json_string(const json_t *object, const char *key);

/* The number at @key, or 0. */
int64_t pc_json_number(const json_t *object, const char *key);

/* Whether the value at @key is true. */
bool pc_json_flag(const json_t *object, const char *key);

/* Whether @key has a value other than null. */
bool pc_json_has(const json_t *object, const char *key);

/* Whether the string at @key is @word. */
bool pc_json_is(const json_t *object, const char *key, const char *word);

bool pc_json_contains(const json_t *array, const json_t *value);

/* Sorts an array of objects by their numbers at @key. */
void pc_json_sort(json_t *array, const char *key);

struct pc_id_text {
	char text[17];
};

/* Ids are 16 hex digits, and in JSON 0 is null. */
struct pc_id_text pc_id_format(uint64_t id);
json_t *pc_json_from_id(uint64_t id);
uint64_t pc_json_id(const json_t *object, const char *key);

/* One line of ASCII. */
char *pc_json_dump(const json_t *value);
