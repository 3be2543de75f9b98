/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The patterns of a config's selectors. `*`, `?` and `[a-z]` stop at a slash, and `**` does not. A
 * backslash is itself, since systemd puts them in the names of cgroups.
 */
#pragma once

#include "base/memory.h"

/* Takes time in proportion to the product of the two lengths, whoever chose @text. */
bool pc_pattern_matches(const char *pattern, const char *text);

/*
 * What is missing or no string matches no pattern. Nor does text with a NUL, which hides its end.
 */
bool pc_pattern_matches_value(const char *pattern, const json_t *value);

/* Whether each of the object @patterns, which may be NULL, matches the same key of @values. */
bool pc_patterns_match(json_t *patterns, const json_t *values);
