/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Path patterns, as in `ignore` and `expect`. */
#pragma once

#include "base/memory.h"
#include "pc/glob.h"

/* Paths are then given from the directory @prefix on, which may be "". The caller frees @glob. */
int pc_glob_compile(const pc_strings *patterns, const char *prefix, struct pc_glob **glob);

/* For checking a list one pattern at a time. @used is the room that those before it take. */
int pc_glob_check(size_t used[PC_GLOB_WORDS], const char *pattern);

/* Whether a pattern matches @path or a directory above it. */
bool pc_glob_covers(const struct pc_glob *glob, const char *path);

/* Appends to @paths the one path that @pattern matches. Returns false if it has wildcards. */
bool pc_glob_literal(const char *pattern, pc_strings *paths);

/* Whether one could match something below the directory @path. */
bool pc_glob_leads_through(const struct pc_glob *glob, const char *path);
