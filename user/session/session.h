/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Starting a session: all that has to be in place before its first process exists. */
#pragma once

#include "approvals/deciders.h"
#include "confine/confine.h"
#include "files/install.h"
#include "net/network.h"
#include "session/finish.h"

struct pc_live_session {
	enum pc_kind kind;
	struct pc_mount_view view; /* whose files and network the policy speaks of */
	pid_t mounts_of;	   /* see pc_attachment */
	json_t *job_mounts;
	struct pc_host *host;
	struct pc_session_cgroup *cgroup;
	struct pc_session_row row;
	struct pc_network network;
	struct pc_files files;
	struct pc_confinement confinement;

	/* See session/inspection.h. */
	pc_strings
		*environment; /* borrowed: that of a command that we are about to start, or NULL */
	bool has_gateways;
	char *ca_directory;
	int64_t next_tending;
	json_t *credentials; /* their sources, for one that is yet to begin */
	struct pc_deciders deciders;
};

#define PC_LIVE_SESSION_INIT           \
	{                              \
		.files = PC_FILES_INIT \
	}

/*
 * Checks what can be checked before anything is changed. Borrows @policy until the session is
 * cleared.
 */
int pc_session_prepare(struct pc_live_session *session, const struct pc_policy *policy);

/* Writes the policy to the kernel, under the cgroup's generation. It has no effect there yet. */
int pc_session_install(struct pc_live_session *session, const struct pc_policy *policy,
		       struct pc_session *settings);

struct pc_opening {
	const char *name;
	char *const *command;
	json_t *tags, *details; /* may be NULL */
	enum pc_session_kind kind;
	bool is_escapable; /* a `run` works that out for itself */
};

/*
 * Pins the policy on the session's cgroup and stores `session_start`. Inside a session that has
 * a group, @policy gets that one. On failure nothing is left behind.
 */
int pc_session_begin(struct pc_live_session *session, struct pc_policy *policy,
		     const struct pc_opening *opening);

/* Clears away the cgroup of a session that has not begun. Returns @failure, whose message stays. */
int pc_session_abandon(struct pc_live_session *session, int failure);

/* Begins one on a new cgroup, for a command that we are about to start. */
int pc_session_start(struct pc_live_session *session, struct pc_host *host,
		     struct pc_policy *policy, const struct pc_opening *opening);

/* Notes which process is the command: a sweep ends an ownerless session when that one is gone. */
int pc_session_set_command(struct pc_live_session *session, pid_t pid);

/* What the row keeps of such a process. */
json_t *pc_session_process_details(pid_t pid);

void pc_session_clear(struct pc_live_session *session);

/* A pod's credentials are read in the agent's mounts, and the next agent has others. */
bool pc_session_has_stale_credentials(const struct pc_session_row *row);

char *pc_session_policy_digest(const struct pc_policy *policy);

/*
 * Stores the policy and its volumes. Sets what a session's row keeps of it in @details, and what an
 * event tells of it in @fields. Call in a transaction.
 */
int pc_session_store_policy(const struct pc_live_session *session, const struct pc_policy *policy,
			    json_t *details, json_t *fields);

/* What events call this machine. */
char *pc_node_name(void);
