/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Bytes that grow at their end, for paths on which a FILE costs too much. */
#pragma once

#include <string.h>

#include "base/memory.h"

/* It starts out zeroed. Its owner frees `items`, as `__vec` does. */
typedef PC_VEC(char) pc_buffer;

/* Makes it @len bytes longer, and returns where those begin. */
static inline char *pc_buffer_extend(pc_buffer *buffer, size_t len)
{
	if (!buffer->items || buffer->cap - buffer->len < len) {
		buffer->cap = buffer->len + len + buffer->cap / 2 + 256;
		buffer->items = pc_must(realloc(buffer->items, buffer->cap));
	}
	buffer->len += len;
	return buffer->items + buffer->len - len;
}

static inline void pc_buffer_add(pc_buffer *buffer, const void *bytes, size_t len)
{
	if (len)
		memcpy(pc_buffer_extend(buffer, len), bytes, len);
}

static inline void pc_buffer_add_text(pc_buffer *buffer, const char *text)
{
	pc_buffer_add(buffer, text, strlen(text));
}

static inline void pc_buffer_add_number(pc_buffer *buffer, int64_t number)
{
	uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
	size_t len = 1 + (number < 0);
	char *start;

	for (uint64_t shorter = rest; shorter >= 10; shorter /= 10)
		len++;
	start = pc_buffer_extend(buffer, len);
	*start = '-';
	do
		start[--len] = (char)('0' + rest % 10);
	while (rest /= 10);
}

/* Its bytes as a string, which lasts until it is changed. */
static inline const char *pc_buffer_text(pc_buffer *buffer)
{
	*pc_buffer_extend(buffer, 1) = 0;
	buffer->len--;
	return buffer->items;
}
