/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Sessions within sessions. The programs of each one run for every call and packet, and each can
 * refuse, so an inner session only narrows. They must not share a socket's record, so each is in a
 * slot of its own: a copy of the cgroup programs, with its own maps for sockets and attachments.
 */
#pragma once

#include "loader/programs.h"

typedef PC_VEC(uint64_t) pc_session_ids;

/* The live sessions around one cgroup. Hold PC_LOCK_NEST for it to stay true. */
struct pc_nest {
	pc_session_ids outer; /* that it is in, the outermost first */
	pc_session_ids inner; /* that lie below it */
	uint64_t here;	      /* one of `outer` that begins at it, or has it as a member; or 0 */
	unsigned int slots;   /* a bit for each that is taken */
};

void pc_nest_find(const struct pc_instance *instance, const char *cgroup_path,
		  struct pc_nest *nest);
void pc_nest_clear(struct pc_nest *nest);

#define __nest __cleanup(pc_nest_clear)

bool pc_session_ids_contain(const pc_session_ids *ids, uint64_t session);
bool pc_nest_is_in(const struct pc_nest *nest, uint64_t session);

/* Returns a free slot, @wanted if possible. */
int pc_nest_pick_slot(const struct pc_nest *nest, int wanted);

/* Appends the ids of the sessions that process @pid is in, the outermost first. */
int pc_sessions_of_process(const struct pc_instance *instance, pid_t pid, pc_session_ids *ids);
bool pc_session_holds_process(const struct pc_instance *instance, uint64_t session, pid_t pid);

/* Whether it holds the caller or an ancestor. sudo's PAM modules may move a process out. */
bool pc_session_has_started_caller(const struct pc_instance *instance, uint64_t session);
