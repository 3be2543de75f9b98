/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The record of the pods that the agent has admitted: each is under its policy, or is to have none.
 * The gate lets only such pods start containers. The record is among the pins, and goes with them.
 *
 *     passes/<id of the pod's cgroup>/
 *         cgroup -> its path           sandbox -> that process's id, if the pod has a session
 *         mount-<n> -> a place in its plan of mounts, as JSON
 *         <id of a container's cgroup, in 32 bits> -> the container's name
 *         privileged-<pid> -> yes, once such a container has been recorded
 *
 * A node that cannot enforce may have no pins. There the record is in the state directory:
 *
 *     gate/unwatched/<the pod's uid> -> the boot's id
 */
#pragma once

#include "base/json.h"
#include "base/memory.h"

/* Where the pod's record is, or would be. */
char *pc_admitted_pod_path(const char *pin_dir, uint64_t pod_cgroup);

/* @sandbox is 0 for a pod that is to have no policy. */
int pc_admitted_pod_add(const char *admission, const char *cgroup_path, pid_t sandbox);
void pc_admitted_pod_remove(const char *admission);

/* Returns the @sandbox that it was added with, or -ENOENT. Sets no message. */
pid_t pc_admitted_pod_sandbox(const char *admission);

/* Returns whether the container, whose process @pid is, had no name in it so far. */
int pc_admitted_pod_add_container(const char *admission, pid_t pid, const char *name);

/* Returns whether it is new. */
bool pc_admitted_pod_note_privileged(const char *admission, pid_t pid);

/* Keeps the plan of its volumes' mounts, which may be NULL; see sys/volume_mounts.h. */
int pc_admitted_pod_set_mounts(const char *admission, const json_t *plan);

/* Makes those mounts for the container whose process @pid is, unless it has them. */
int pc_admitted_pod_mount(const char *admission, pid_t sandbox, pid_t pid, bool is_by_agent);

/* @child_cgroup is as in an event. NULL if it is not known. */
char *pc_admitted_pod_container(const char *admission, uint32_t child_cgroup);

/* Appends those whose cgroups are gone. */
void pc_admitted_pods_list_stale(const char *pin_dir, pc_strings *admissions);

/* These three are for a node that cannot enforce. A NULL @uid stands for all pods. */
int pc_unwatched_pod_add(const char *state_dir, const char *uid);
void pc_unwatched_pod_remove(const char *state_dir, const char *uid);
bool pc_unwatched_pod_is_admitted(const char *state_dir, const char *uid);

/* Where on the node the gate has been installed, or NULL. */
char *pc_gate_path(const char *state_dir);
