/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The patterns of a config's selectors. `*`, `?` and `[a-z]` stop at a slash, and `**` does not. A
 * backslash is itself, since systemd puts them in the names of cgroups.
 */
#pragma once

#include <stdbool.h>

/* Takes time in proportion to the product of the two lengths, whoever chose @text. */
bool pc_pattern_matches(const char *pattern, const char *text);
