/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The end of a session, by its owner or by a sweep. */
#pragma once

#include "kernel/enclosure.h"
#include "session/host.h"
#include "store/events.h"
#include "store/sessions.h"

struct pc_ending {
	int status;
	bool orphaned;

	/* Filled in. */
	struct pc_event_totals totals;
	int64_t connections_cut;
};

/*
 * Kills what still runs, stores the last events and `session_end`, and clears the kernel's side. If
 * the store fails, the session is left closed for a later sweep, with its events in the ring.
 */
int pc_finish(struct pc_host *host, struct pc_enclosure *enclosure, struct pc_session_row *row,
	      struct pc_ending *ending);

/* Says that, since the session began, writes to its volumes may have gone without labels. */
int pc_doubt_labels(struct pc_host *host, const struct pc_session_row *row);
