/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The loader: everything that has to be in place before a session's first process exists. */
#pragma once

#include "session/confine.h"
#include "session/files.h"
#include "session/finish.h"
#include "session/network.h"

struct pc_live_session {
	struct pc_host *host;
	struct pc_enclosure *enclosure;
	struct pc_session_row row;
	struct pc_network network;
	struct pc_files files;
	struct pc_confinement confinement;
};

#define PC_LIVE_SESSION_INIT           \
	{                              \
		.files = PC_FILES_INIT \
	}

/* Checks what can be checked before anything is changed. Borrows @policy until the session is
 * cleared. */
int pc_session_prepare(struct pc_live_session *session, const struct pc_policy *policy);

/* Pins the policy on a new cgroup and stores `session_start`. On failure nothing is left behind. */
int pc_session_start(struct pc_live_session *session, struct pc_host *host,
		     const struct pc_policy *policy, const char *name, char *const *command);

/* Notes which process is the command: a sweep ends an ownerless session when that one is gone. */
int pc_session_set_command(struct pc_live_session *session, pid_t pid);

void pc_session_clear(struct pc_live_session *session);
