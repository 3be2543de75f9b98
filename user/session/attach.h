/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sessions for processes that someone else starts: a cgroup that exists, a container, a CI job. */
#pragma once

#include "cgroup/nesting.h"
#include "policy/policy.h"
#include "session/host.h"
#include "store/sessions.h"

struct pc_attachment {
	const struct pc_policy *policy;
	const char *name;
	json_t *tags;	 /* strings that each of its events carries; may be NULL */
	json_t *details; /* more to keep in its row; may be NULL */

	/* The cgroup's directory. The session ends when that is removed. */
	const char *cgroup;
	bool may_exist; /* if a session has it already, that one will do */

	/* A container's first process, and the directory that is about to become its root. */
	pid_t container;
	const char *root;
	char *const *command;
	pc_strings environment; /* borrowed */
	bool is_privileged, has_raw_sockets;

	/* Makes it a pod, whose `container` is the sandbox. See pc_mount_view. */
	const char *pod_volumes;

	/*
	 * Without `cgroup`, one is made below that of a job's @owner, and the session ends when the
	 * owner does. With @moves_owner the owner is put in it: all that it starts from then on is
	 * under the policy, and its own sockets and files are left alone.
	 */
	pid_t owner;
	bool moves_owner;
	bool locks_down;
	pid_t mounts_of; /* a process whose mount namespace the job has to itself, or 0 */
};

/*
 * Pins the policy and stores `session_start`. On failure nothing is left behind. It forks, and may
 * leave a keeper running, so call it with no store open.
 */
int pc_attach(const struct pc_attachment *attachment, uint64_t *id);

/*
 * Before pc_host_open: refuses, or warns, if pins would go when the caller's mount namespace does.
 */
int pc_attach_check_pins(void);

/* From now on, a container that a session starts outside its cgroup is an alert. It only warns. */
void pc_attach_watch_for_strays(struct pc_instance *instance);

/* Warns, and returns true, if a container with such powers can get around an enforced policy. */
bool pc_attach_check_powers(struct pc_instance *instance, bool is_privileged, bool has_raw_sockets);
