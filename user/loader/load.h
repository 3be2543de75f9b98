/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Loading and pinning the programs. They come in groups, each loaded the first time that it is
 * needed and pinned in a directory of its name; all share the instance's maps.
 */
#pragma once

#include "loader/programs.h"

bool pc_group_is_loaded(const struct pc_instance *instance, enum pc_group group);

/* Proves that a group works, once it is attached. */
typedef int pc_group_trial(struct pc_instance *instance);

/*
 * Does nothing if the group is loaded. It counts as loaded only if @trial, if any, succeeds. The
 * core comes first, and asking for it replaces another build's programs.
 */
int pc_group_load(struct pc_instance *instance, enum pc_group group, pc_group_trial *trial);
int pc_lane_load(struct pc_instance *instance, int lane);

/* How often the kernel skipped one of the group's programs because it was already running. */
uint64_t pc_group_misses(const struct pc_instance *instance, enum pc_group group);
