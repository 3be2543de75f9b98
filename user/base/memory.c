// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/memory.h"

#include <stdarg.h>
#include <string.h>

void *pc_must(void *memory)
{
	if (memory)
		return memory;
	fputs("portcullis: out of memory\n", stderr);
	_exit(PC_EXIT_FAILURE);
}

void *pc_alloc(size_t size)
{
	return pc_must(calloc(1, size ?: 1));
}

char *pc_strdup(const char *text)
{
	return pc_must(strdup(text));
}

char *pc_vformat(const char *format, va_list args)
{
	char *text;

	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	return pc_must(text);
}

char *pc_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = pc_vformat(format, args);
	va_end(args);
	return text;
}

void *pc_vec_grow(void *items, size_t len, size_t *cap, size_t size)
{
	if (items && len < *cap)
		return items;
	*cap = *cap ? 2 * *cap : 8;
	return pc_must(reallocarray(items, *cap, size));
}

void pc_strings_clear(pc_strings *strings)
{
	pc_vec_each(text, strings)
		free(*text);
	free(strings->items);
	*strings = (pc_strings){ 0 };
}

bool pc_strings_contain(const pc_strings *strings, const char *text)
{
	pc_vec_each(item, strings)
		if (!strcmp(*item, text))
			return true;
	return false;
}

static int compare_strings(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

void pc_strings_sort(pc_strings *strings)
{
	if (strings->len)
		qsort(strings->items, strings->len, sizeof(*strings->items), compare_strings);
}
