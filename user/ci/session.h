/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Telling a job's session from others, by what its row keeps. */
#pragma once

#include "session/host.h"
#include "store/sessions.h"

void pc_ci_session_mark(json_t *details, const char *provider, bool fail_on_deny,
			bool fail_on_taint);
bool pc_ci_session_fails_on_deny(const struct pc_session_row *row);
bool pc_ci_session_fails_on_taint(const struct pc_session_row *row);

/* Fails unless the session is a job's. */
int pc_ci_session_find(struct pc_store *store, const char *name_or_id, struct pc_session_row *row);

/*
 * Opens @host and finds the outermost job's session that this command was called from. Where there
 * is none, the empty @row stays so.
 */
int pc_ci_session_of_caller(struct pc_host *host, struct pc_session_row *row);
