/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* cgroup v2, on unified and hybrid hosts. */
#pragma once

#include "sys/process.h"

/*
 * A cgroup's name is what /proc/PID/cgroup shows, and its path is its directory here. A @pid of 0
 * is the caller.
 */
int pc_cgroup_name_of(pid_t pid, char **name);
int pc_cgroup_path(const char *name, char **path);
int pc_cgroup_of(pid_t pid, char **path);

/* The name of a slice of systemd's, where a-b.slice lies in a.slice. */
char *pc_cgroup_of_slice(const char *slice);

/* Refuses what is no cgroup, and the root. */
int pc_cgroup_name(const char *directory, char **name);

/*
 * For a container that has the host's processes and its cgroup2 mount: names are then the host's
 * too.
 */
int pc_cgroup_see_as_host(void);

/* The names of those that we make. */
#define PC_CGROUP_PREFIX "/portcullis-"
#define PC_CGROUP_KEEPERS "/portcullis.keepers"

bool pc_cgroup_is_ours(const char *name);

/* The cgroup's id, as BPF knows it. */
int pc_cgroup_id(int cgroup, uint64_t *id);

bool pc_cgroup_is_populated(int cgroup);

/* Like fork, but the child is in @cgroup from its first instruction. */
int pc_cgroup_fork(int cgroup);

int pc_cgroup_move(const char *path, pid_t pid);

/*
 * For a process that is to outlast its caller. systemd kills what a unit's commands leave behind,
 * and so does the end of a pod, or of the session at @session_path. From those it moves to our own
 * cgroup.
 */
int pc_cgroup_leave_unit(const char *session_path);

/* Kills every process in and below @cgroup, and waits until they are gone. */
int pc_cgroup_kill(int cgroup);

typedef PC_VEC(uint64_t) pc_cgroup_ids;

/* Appends the ids of the cgroup at @path and all below it. */
void pc_cgroup_collect_ids(const char *path, pc_cgroup_ids *ids);

bool pc_cgroup_is_among(const pc_cgroup_ids *ids, uint64_t id);

/* The same for their processes. */
void pc_cgroup_collect_pids(const char *path, pc_pids *pids);

/* Removes an empty cgroup with all below it. */
int pc_cgroup_remove(const char *path);
