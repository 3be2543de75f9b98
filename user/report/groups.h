/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sorts events into the report's tables. */
#pragma once

#include "report/tally.h"
#include "store/events.h"

struct pc_groups {
	struct pc_tally_table alerts, denials, hosts, takings, losses;
	json_t *totals;
};

struct pc_groups pc_groups_begin(void);
void pc_groups_clear(struct pc_groups *groups);

/* @session is its session's row in the summary, or NULL if that found no room. */
void pc_groups_add(struct pc_groups *groups, const struct pc_event_row *event, const json_t *fields,
		   json_t *session);
