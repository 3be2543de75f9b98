/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The end of a session, by its owner or by a sweep. */
#pragma once

#include "base/clock.h"
#include "cgroup/session_cgroup.h"
#include "session/host.h"
#include "store/events.h"
#include "store/sessions.h"

/* How long allowed connections have to deliver what their dead processes wrote. */
#define PC_LINGER (5 * PC_SECOND)

struct pc_ending {
	int status;
	const char *reason; /* may be NULL */
	bool orphaned;	    /* its `run` has been killed */
	bool hurried;	    /* its connections have had their time */
	bool released;	    /* its programs are detached, and its processes go on */

	/* Filled in. */
	struct pc_event_totals totals;
	int64_t connections_cut;
	enum pc_taint taint; /* as the kernel had it, with or without an event */
};

/*
 * Kills what still runs, stores the last events and `session_end`, and clears the kernel's side. If
 * the store fails, the session is left closed for a later sweep, with its events in the ring.
 */
int pc_finish(struct pc_host *host, struct pc_session_cgroup *cg, struct pc_session_row *row,
	      struct pc_ending *ending);

/* Whether the process that kept its files traced has gone. */
bool pc_is_unwatched(const struct pc_host *host, const struct pc_session_row *row, bool orphaned);

/* Says that, since the session began, writes to its volumes may have gone without labels. */
int pc_session_open_gaps(struct pc_host *host, const struct pc_session_row *row);

/* Kills them, but for a build's steps that may be another session's. */
int pc_finish_processes(const struct pc_session_cgroup *cg);
