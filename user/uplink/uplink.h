/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A node's link to its fleet. It has two workers, each a process that the agent starts, with a
 * connection of its own. So a database that hangs holds up nothing else, and no read waits behind a
 * backlog of events.
 *
 *     record   sends events, finds writers late, and takes orders
 *     labels   answers the gateways
 *
 * A worker's standard input is a socket. The agent sends {uri, node}, and ends its side to stop the
 * worker. The worker sends {failure, behind} whenever one of those changes.
 */
#pragma once

#include <event2/event.h>

#include "fleet/connection.h"
#include "session/host.h"

#define PC_UPLINK_MESSAGE_MAX 16384

extern const char *const pc_uplink_workers[];

/* Returns once the agent has stopped it. */
int pc_uplink_run(const char *worker);

/* The rest is for the workers. */

struct pc_uplink {
	struct pc_host host;
	struct pc_fleet *fleet;
	struct event_base *loop;
	char *key, *node;
	json_t *greeting; /* what the database has said of the node, on this connection */
	json_t *told;	  /* to the agent */
	int64_t behind;
	bool is_stopping;

	/* See writers.h. */
	json_t *groups, *writers;
	int64_t writers_since;
	unsigned int store_generation;
};

int pc_uplink_run_record(struct pc_uplink *link);
int pc_uplink_run_labels(struct pc_uplink *link);

/* pc_fleet_connect, and then sets `greeting`. */
int pc_uplink_connect(struct pc_uplink *link, bool wait);

/* Tells the agent how the last try has gone. */
void pc_uplink_tell(struct pc_uplink *link, int result);

/* Says it here and in the fleet's record. @what follows the node's name in a sentence. */
int pc_uplink_note_gap(struct pc_uplink *link, const char *what);
