/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The head of a request or an answer, or its trailers, in either version of HTTP. */
#pragma once

#include "base/memory.h"

#define PC_HEAD_MAX (64 << 10)
#define PC_FIELDS_MAX 256

/*
 * Names and values lie in a row, each with a NUL. The parsers have refused any NUL or line break of
 * their own. What HTTP/1 has in its first line is kept as HTTP/2 has it: `:method`, `:path`.
 */
struct pc_head {
	char *text;
	size_t len, cap;
	unsigned int strings;
};

struct pc_head_field {
	const char *name, *value;
};

void pc_head_clear(struct pc_head *head);

#define __head __cleanup(pc_head_clear)

static inline void pc_head_exchange(struct pc_head *one, struct pc_head *other)
{
	struct pc_head spare = *one;

	*one = *other;
	*other = spare;
}

static inline void pc_head_reset(struct pc_head *head)
{
	head->len = head->strings = 0;
}

/* These return false once the head is past a limit. A string can come in pieces. */
bool pc_head_append(struct pc_head *head, const void *bytes, size_t len);
bool pc_head_end_string(struct pc_head *head);
bool pc_head_add(struct pc_head *head, const char *name, const char *value);

/* Gives each field with that name this @value, or with NULL leaves it out. */
bool pc_head_replace(struct pc_head *head, const char *name, const char *value);

/* Moves @field, which starts out zeroed, to the next one. */
bool pc_head_next(const struct pc_head *head, struct pc_head_field *field);

#define pc_head_each(field, head) \
	for (struct pc_head_field field = { 0 }; pc_head_next(head, &(field));)

/* The value of the first field with that name, or NULL. */
const char *pc_head_get(const struct pc_head *head, const char *name);
unsigned int pc_head_count(const struct pc_head *head, const char *name);

/* Whether one of the fields with that name lists @token. */
bool pc_head_lists(const struct pc_head *head, const char *name, const char *token);
