/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* cgroup v2, on unified and hybrid hosts. */
#pragma once

#include "base/memory.h"

/* The directory of the cgroup that this process is in. */
int pc_cgroup_own(char **path);

/* The cgroup's id, as BPF knows it. */
int pc_cgroup_id(int cgroup, uint64_t *id);

bool pc_cgroup_is_populated(int cgroup);

/* Like fork, but the child is in @cgroup from its first instruction. */
int pc_cgroup_fork(int cgroup);

/* Kills every process in and below @cgroup, and waits until they are gone. */
int pc_cgroup_kill(int cgroup);

typedef PC_VEC(uint64_t) pc_cgroup_ids;

/* Appends the ids of the cgroup at @path and all below it. */
void pc_cgroup_collect_ids(const char *path, pc_cgroup_ids *ids);

/* Removes an empty cgroup with all below it. */
int pc_cgroup_remove(const char *path);
