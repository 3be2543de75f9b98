/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The events in the store. */
#pragma once

#include "events/types.h"
#include "store/session_filter.h"

int pc_store_add_event(struct pc_store *store, const struct pc_event_row *event);

/* The same with @fields in place of the event's own. */
int pc_store_add_json_event(struct pc_store *store, const struct pc_event_row *event,
			    const json_t *fields);

enum pc_event_order {
	PC_BY_TIME,
	PC_BY_SEQ,
	PC_BY_ARRIVAL,
};

/* Fields left at zero match everything. */
struct pc_event_query {
	uint64_t session;
	const json_t *types, *verdicts; /* arrays of strings */
	const char *path;		/* at or below it; "." for all in the volumes */
	const json_t *volumes;		/* that have the path; NULL for any */
	const char *host;		/* a name, a pattern that begins with "*.", or an address */
	bool host_is_exact_name;
	bool alerts_only;
	const struct pc_session_filter *sessions; /* each query asks it anew */
	int64_t since, until;
	uint64_t last; /* only so many, from the end */
	enum pc_event_order order;

	/* Only events that arrived after this point match, and each query moves it on. */
	int64_t cursor;
	unsigned int history; /* of the store, which the cursor is a place in */
};

int pc_store_query_events(struct pc_store *store, struct pc_event_query *query,
			  pc_event_visitor *visit, void *context);

/* The cursor that all events so far lie before. */
int pc_store_get_cursor(struct pc_store *store, int64_t *cursor);

/* Sets @position to that of an event which arrived @after a cursor, if there is one. */
int pc_store_find_event(struct pc_store *store, uint64_t session, uint64_t seq, int64_t after,
			int64_t *position);

struct pc_event_totals {
	uint64_t last_seq;
	uint64_t events, denied, audited, alerts, lost;
	uint64_t lookups, connections, files; /* that were allowed */
	uint64_t foreign, consumed, secrets, taints;
};

int pc_store_get_totals(struct pc_store *store, uint64_t session, struct pc_event_totals *totals);

/* Counts its denials that were alerts, up to @limit. */
int pc_store_count_denials(struct pc_store *store, uint64_t session, int64_t limit, int64_t *count);

/* Counts the times that a foreign file was made to look absent to it. */
int pc_store_count_misses(struct pc_store *store, uint64_t session, int64_t *count);

/* Counts its clients that refused the gateway's certificate, or left without a request. */
int pc_store_count_leavers(struct pc_store *store, uint64_t session, int64_t *count);

/* Returns whether the session has a `control` event with this `trigger`. */
int pc_store_has_trigger(struct pc_store *store, uint64_t session, const char *trigger);

/*
 * Returns whether, of its `control` events with one of these two actions, the last has the first.
 */
int pc_store_was_last_action(struct pc_store *store, uint64_t session, const char *action,
			     const char *opposite);
