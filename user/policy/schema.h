/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading a document against tables of keys. Every error names its place. */
#pragma once

#include "policy/document.h"

struct pc_reader;

typedef int pc_read_fn(struct pc_reader *reader, const struct pc_yaml *value);

enum pc_key_flag {
	PC_KEY_LIST = 1,      /* `read` is called for each item; a lone value is a list of one */
	PC_KEY_MAIN_ONLY = 2, /* an included file may not set it */
	PC_KEY_REQUIRED = 4,
	PC_KEY_NOT_NULL = 8, /* leaving the value out must not lift a limit */
};

/* A table ends with a NULL name. Keys are read in the table's order; null values are skipped. */
struct pc_key {
	const char *name;
	pc_read_fn *read;
	unsigned int flags;
};

/* @what names the map in messages. */
int pc_schema_map(struct pc_reader *reader, const struct pc_yaml *map, const struct pc_key *keys,
		  const char *what, bool included);
int pc_schema_list(struct pc_reader *reader, const struct pc_yaml *list, pc_read_fn *read);

int pc_schema_scalar(const struct pc_yaml *value, const char *what);

/* Returns the index of the value in @choices, which ends with NULL. */
int pc_schema_choice(const struct pc_yaml *value, const char *const *choices);
int pc_schema_bool(const struct pc_yaml *value, bool *result);

/* Passes @result on, after giving a failure the value's place. */
static inline int pc_schema_check(const struct pc_yaml *value, int result)
{
	return result ? pc_error_at(&value->origin, result) : 0;
}
