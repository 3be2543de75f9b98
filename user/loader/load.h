/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Loading and pinning the programs. They come in groups, each loaded the first time that it is
 * needed and pinned in a directory of its name; all share the instance's maps.
 */
#pragma once

#include "loader/programs.h"

bool pc_prog_group_is_loaded(const struct pc_instance *instance, enum pc_prog_group group);

/* Proves that a group works, once it is attached. */
typedef int pc_prog_group_probe(struct pc_instance *instance);

/*
 * Does nothing if the group is loaded. It counts as loaded only if @probe, if any, succeeds. The
 * core comes first, and asking for it replaces another build's programs.
 */
int pc_prog_group_load(struct pc_instance *instance, enum pc_prog_group group,
		       pc_prog_group_probe *probe);
int pc_nest_slot_load(struct pc_instance *instance, int nest_slot);

/* How often the kernel skipped one of the group's programs because it was already running. */
uint64_t pc_prog_group_misses(const struct pc_instance *instance, enum pc_prog_group group);
