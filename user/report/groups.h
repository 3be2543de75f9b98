/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sorts events into the report's tables. */
#pragma once

#include "report/tally.h"
#include "store/events.h"

struct pc_groups {
	struct pc_tally_table alerts, denials, hosts, takings, losses, requests, decisions;
	struct pc_tally_table named; /* sets of the requests that have rows of their own in those */
	json_t *totals;
	json_t *taints; /* the rows of `alerts` that stand for one, by session and mode */
};

struct pc_groups pc_groups_begin(void);
void pc_groups_clear(struct pc_groups *groups);

/* Whether pc_groups_add would describe the session's taint by this event. */
bool pc_groups_tells_taint(const struct pc_groups *groups, const struct pc_event_row *event,
			   const json_t *fields);

/* @session is its session's row in the summary, or NULL if that found no room. */
void pc_groups_add(struct pc_groups *groups, const struct pc_event_row *event, const json_t *fields,
		   json_t *session);

/*
 * Adds the event, and returns true, if that takes no look at most of its fields. So it is for
 * reads and for what is only counted, unless they are alerts.
 */
bool pc_groups_add_routine(struct pc_groups *groups, const struct pc_event_row *event,
			   json_t *session);
