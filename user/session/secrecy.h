/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Keeping a session's credentials, and what its policy hides or protects, out of its reach. */
#pragma once

#include "confine/identity.h"
#include "session/session.h"

/*
 * For a command that we are about to start, after pc_session_prepare. Gives it stand-ins, and plans
 * its places and covers. @env_file may be NULL.
 */
int pc_secrecy_plan_for_command(struct pc_live_session *session, const struct pc_policy *policy,
				struct pc_identity *identity, const char *env_file);

/*
 * The same for processes that another starts, of which @first is one, or 0. A container's
 * @environment and @command are checked, and its covers are made at once.
 */
int pc_secrecy_plan_for_others(struct pc_live_session *session, const struct pc_policy *policy,
			       pid_t first, const pc_strings *environment, char *const *command);
