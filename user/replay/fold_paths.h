/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From many paths to a few patterns that cover them. */
#pragma once

#include "base/memory.h"

/* Gets a pattern, and the values of the @count paths that it stands for. */
typedef void pc_fold_visitor(const char *pattern, json_t *const *values, size_t count,
			     void *context);

/* The keys of @paths are patterns as in request rules, each for little more than one path. */
void pc_fold_paths(json_t *paths, pc_fold_visitor *visit, void *context);
