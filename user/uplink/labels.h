/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The fleet's labels of what lies behind URLs, for this node's gateways. See gateway/fleet.h for
 * the messages.
 */
#pragma once

#include "uplink/uplink.h"

struct pc_uplink_labels {
	struct pc_uplink *link;

	/*
	 * The database's clock is ahead of CLOCK_TAI here by at least the first, and at most the
	 * second.
	 */
	int64_t least_ahead, most_ahead;

	/* The newest changes. Those that a fail-over loses are sent again. */
	json_t *changes;
	size_t sent; /* of those */
	int64_t last_number, last_forgotten;

	json_t *sessions; /* what the database is told of each */
};

/* Call for each new connection, and every few seconds. */
int pc_uplink_labels_resume(struct pc_uplink_labels *labels);
int pc_uplink_labels_check(struct pc_uplink_labels *labels);

int pc_uplink_labels_read(struct pc_uplink_labels *labels, json_t *reads, json_t **found);
int pc_uplink_labels_change(struct pc_uplink_labels *labels, uint64_t session, json_t *change);
