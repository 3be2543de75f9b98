/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Starting a session's command, and standing between it and the caller until it ends. */
#pragma once

#include <signal.h>

#include "collector/follower.h"
#include "confine/identity.h"
#include "session/session.h"
#include "session/witness.h"

struct pc_command {
	pid_t pid;
	int signals; /* all that we can catch arrive here */
	int status;  /* as a shell would give it */
	bool told_to_stop;
	struct pc_follower *follower;
	struct pc_witness witness;
};

#define PC_COMMAND_INIT                              \
	{                                            \
		.signals = -1, .witness = { -1, -1 } \
	}

void pc_command_clear(struct pc_command *command);

/*
 * Starts @argv in the session, once its witness has been launched. On failure the command has not
 * run, and `status` is 125, or 126 or 127 if the program itself could not be executed.
 */
int pc_command_start(struct pc_command *command, struct pc_live_session *session,
		     struct pc_identity *identity, char *const *argv);

/* Runs @follower, and passes signals and stops on, until the command ends. */
int pc_command_wait(struct pc_command *command, struct pc_follower *follower);
