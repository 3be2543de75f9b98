/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A pass says that the agent has dealt with a pod: it is under its policy, or is to have none. The
 * gate lets only such pods start containers. Passes are among the pins, so they go when those do.
 *
 *     passes/<id of the pod's cgroup>/
 *         cgroup -> its path           sandbox -> that process's id, if the pod has a session
 *         <id of a container's cgroup, in 32 bits> -> the container's name
 */
#pragma once

#include "base/memory.h"

/* Where the pass is, or would be. */
char *pc_pass_path(const char *pin_dir, uint64_t pod_cgroup);

/* @sandbox is 0 for a pod that is to have no policy. */
int pc_pass_grant(const char *pass, const char *cgroup_path, pid_t sandbox);
void pc_pass_revoke(const char *pass);

/* Returns what it was granted with, or -ENOENT. Sets no message. */
pid_t pc_pass_sandbox(const char *pass);

/* Returns whether the container, whose process @pid is, had no name in it so far. */
int pc_pass_add_container(const char *pass, pid_t pid, const char *name);

/* @branch is as in an event. NULL if it is not known. */
char *pc_pass_container(const char *pass, uint32_t branch);

/* Appends those whose cgroups are gone. */
void pc_passes_list_stale(const char *pin_dir, pc_strings *passes);
