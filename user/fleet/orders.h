/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Acting on a fleet's sessions from a desk. An order waits in the database until its node has
 * answered.
 */
#pragma once

#include "fleet/connection.h"

struct pc_fleet_order {
	uint64_t session;
	const char *action; /* a command's name, or `trust` to undo a distrust */
	json_t *details;    /* may be NULL */

	/* Set by pc_fleet_give_orders. */
	char *node;
	json_t *answer; /* {failure, had_ended}; NULL if there is none yet */
};

typedef PC_VEC(struct pc_fleet_order) pc_fleet_orders;

void pc_fleet_orders_clear(pc_fleet_orders *orders);

#define __fleet_orders __cleanup(pc_fleet_orders_clear)

/* Gives them all at once, and waits a few seconds for the answers. */
int pc_fleet_give_orders(struct pc_fleet *fleet, pc_fleet_orders *orders);

/* The outcome of one, as a result with a message. It is -ETIMEDOUT if its node has not answered. */
int pc_fleet_order_outcome(const struct pc_fleet_order *order);

/*
 * Appends the held requests of all nodes, each with its `node`. It fails if one of them is silent,
 * and goes on.
 */
int pc_fleet_list_held(struct pc_fleet *fleet, json_t *requests);
