/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Acting on a live session from outside. These fail with -ENOENT if it has gone. */
#pragma once

#include "loader/instance.h"
#include "pc/tables.h"

/* The source of the mounts that hide things from a confined command. */
#define PC_COVER_SOURCE "portcullis"

/* Closes its egress and its volumes for good, also in audit mode. */
int pc_control_cut(const struct pc_instance *instance, uint64_t session);

/* Does nothing if it has fired before. */
int pc_control_fire(const struct pc_instance *instance, struct pc_id_key trigger);

/* Gives it the policy in @settings, in one step. Its taint stays. */
int pc_control_swap(const struct pc_instance *instance, struct pc_session settings);

/* Takes the session's next number, for an event that user space makes. */
int pc_control_next_seq(const struct pc_instance *instance, uint64_t session, uint64_t *seq);

/* These do not wait. */
int pc_control_freeze(const struct pc_instance *instance, uint64_t session, bool frozen);
int pc_control_kill(const struct pc_instance *instance, uint64_t session);

/* Whether the cgroup.events of it or of a member holds @line, such as "frozen 1". */
bool pc_control_shows(const struct pc_instance *instance, uint64_t session, const char *line);

/* Mounts each of @paths read-only over itself in the namespace of its process @pid. */
int pc_control_protect(uint64_t session, pid_t pid, const pc_strings *paths);
