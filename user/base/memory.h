/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Allocation that cannot fail, cleanup by scope, and growing arrays. */
#pragma once

#include <dirent.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"

/* The status of every failure that is portcullis's own. */
#define PC_EXIT_FAILURE 125

#define PC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Out of memory, these end the process. No verdict depends on it, and the next sweep tidies up. */
void *pc_must(void *memory) __attribute__((returns_nonnull));
void *pc_alloc(size_t size) __attribute__((returns_nonnull, malloc));
char *pc_strdup(const char *text) __attribute__((returns_nonnull, malloc));
char *pc_format(const char *format, ...) PC_PRINTF(1) __attribute__((returns_nonnull, malloc));
char *pc_vformat(const char *format, va_list args)
	__attribute__((format(printf, 1, 0), returns_nonnull, malloc));

static inline void pc_free_at(void *pointer)
{
	free(*(void **)pointer);
}

static inline void pc_close_at(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void pc_fclose_at(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void pc_closedir_at(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

#define __cleanup(function) __attribute__((cleanup(function)))
#define __free __cleanup(pc_free_at)
#define __close __cleanup(pc_close_at)
#define __fclose __cleanup(pc_fclose_at)
#define __closedir __cleanup(pc_closedir_at)

/* Takes a pointer or a descriptor away from its scope. */
#define pc_take(pointer)                            \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = NULL;                   \
		taken_;                             \
	})

static inline int pc_take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* An array that starts out zeroed. Its owner frees `items`. */
#define PC_VEC(type)             \
	struct {                 \
		type *items;     \
		size_t len, cap; \
	}

void *pc_vec_grow(void *items, size_t len, size_t *cap, size_t size)
	__attribute__((returns_nonnull));

#define pc_vec_push(vec, ...)                                              \
	((vec)->items = pc_vec_grow((vec)->items, (vec)->len, &(vec)->cap, \
				    sizeof(typeof((vec)->items[0]))),      \
	 (vec)->items[(vec)->len] = (__VA_ARGS__), (void)(vec)->len++)

#define pc_vec_each(item, vec) \
	for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->len; item++)

/* For `__vec PC_VEC(type) name = { 0 }`: `items` comes first. */
#define __vec __free

/* Owns its strings. */
typedef PC_VEC(char *) pc_strings;

void pc_strings_clear(pc_strings *strings);
bool pc_strings_contain(const pc_strings *strings, const char *text);
void pc_strings_sort(pc_strings *strings);

#define __strings __cleanup(pc_strings_clear)
