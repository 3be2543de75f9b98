/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A host that a session first called after it had taken a file which the volume does not expect may
 * be the idea of that file's writer. No rule is advised for it, whoever the writer is. The same
 * holds for a request that it first made then.
 */
#pragma once

#include "forensics/expected.h"
#include "store/events.h"

/* It starts out zeroed but for the first two. */
struct pc_suspicion {
	struct pc_store *store;
	uint64_t session;
	bool knows_volumes;
	pc_expected expected;
	json_t *hosts; /* a set of those that it called before */
	char *taking;  /* the first such read, in words */
};

void pc_suspicion_clear(struct pc_suspicion *suspicion);

/* Give it the session's events in their order. */
int pc_suspicion_note(struct pc_suspicion *suspicion, const struct pc_event_row *event,
		      const json_t *fields);

/* Notes those that have arrived since @query's cursor, and moves that on. */
int pc_suspicion_catch_up(struct pc_suspicion *suspicion, struct pc_event_query *query);

/* Lends the read if it casts doubt on the host of an event that has been noted; otherwise NULL. */
const char *pc_suspicion_of(const struct pc_suspicion *suspicion, const struct pc_event_row *event,
			    const json_t *fields);
