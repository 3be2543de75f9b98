/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A fleet's record, as a store that can only be read. See store/remote.h. */
#pragma once

#include "fleet/connection.h"
#include "store/events.h"

/*
 * Takes @fleet over. The store has the events that were there at this moment. With @infers, reads
 * get their writers on other nodes, as pc_store_infer_writers would give them.
 */
int pc_fleet_record_open(struct pc_fleet *fleet, bool infers, struct pc_store **store);

/* NULL for any other store. */
struct pc_fleet *pc_fleet_of(const struct pc_store *store);

/*
 * Visits the events that arrive from now on, until @visit fails. It outlasts the database's
 * absence.
 */
int pc_fleet_record_follow(struct pc_store *store, struct pc_event_query *query,
			   pc_event_visitor *visit, void *context);
