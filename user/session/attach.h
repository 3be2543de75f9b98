/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sessions for processes that someone else starts: a cgroup that exists, a container, a CI job. */
#pragma once

#include "policy/policy.h"
#include "session/host.h"
#include "store/sessions.h"

struct pc_attachment {
	const struct pc_policy *policy;
	const char *name;
	json_t *labels;	 /* strings that each of its events carries; may be NULL */
	json_t *details; /* more to keep in its row; may be NULL */

	/* The cgroup's directory. The session ends when that is removed. */
	const char *cgroup;

	/* A container's first process, and the directory that is about to become its root. */
	pid_t container;
	const char *root;
	bool is_escapable;

	/*
	 * Without `cgroup`, one is made below that of a job's @owner, and the session ends when the
	 * owner does. With @moves_owner the owner is put in it: all that it starts from then on is
	 * under the policy, and its own sockets and files are left alone.
	 */
	pid_t owner;
	bool moves_owner;
};

/*
 * Pins the policy and stores `session_start`. On failure nothing is left behind. It forks, and may
 * leave a keeper running, so call it with no store open.
 */
int pc_attach(const struct pc_attachment *attachment, uint64_t *id);

/* Releases a cgroup that was attached, or ends a job with all that still runs in it. */
int pc_detach(struct pc_host *host, struct pc_session_row *row);

/*
 * Appends the ids of the live sessions that process @pid is in, the outermost first.
 */
typedef PC_VEC(uint64_t) pc_session_ids;

int pc_sessions_of_process(const struct pc_instance *instance, pid_t pid, pc_session_ids *ids);
