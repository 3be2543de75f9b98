/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which rule under a volume's `paths` applies to a path, as the kernel works it out. */
#pragma once

#include "policy/files.h"
#include "policy/glob.h"

/* The rules' patterns, compiled. */
typedef PC_VEC(struct pc_glob *) pc_path_matcher;

/* Clear @matcher after a failure too. */
int pc_path_matcher_init(pc_path_matcher *matcher, const struct pc_policy_volume *volume);
void pc_path_matcher_clear(pc_path_matcher *matcher);

/* The number for pc_volume_access. @path is from the volume's top. */
size_t pc_path_matcher_find(const pc_path_matcher *matcher, const char *path);
