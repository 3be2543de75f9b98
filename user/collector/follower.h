/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Follows the store from an event loop, and keeps it fed.
 *
 * The collector is a role: the follower that holds the lock waits on the ring buffer, and the
 * others try for the lock at each tick. They also step in when the ring stands still, as it does
 * when the holder has been stopped.
 */
#pragma once

#include <event2/event.h>

#include "collector/collector.h"
#include "store/events.h"

struct pc_follower;

struct pc_follow {
	struct pc_instance *instance;
	struct pc_store *store;
	struct pc_collector *collector; /* NULL for one who may only read */
	struct pc_event_query query;
	pc_event_visitor
		*visit; /* may be NULL; -EPIPE ends the loop; -EAGAIN repeats the visits later */
	void *context;
	bool is_agent; /* the others leave the role to it */
};

/* Borrows all that @follow points to. */
int pc_follower_new(const struct pc_follow *follow, struct pc_follower **follower);
void pc_follower_free(struct pc_follower *follower);

static inline void pc_follower_free_at(struct pc_follower **follower)
{
	pc_follower_free(*follower);
}

#define __follower __cleanup(pc_follower_free_at)

struct event_base *pc_follower_loop(const struct pc_follower *follower);

/* Runs until the loop is broken. */
int pc_follower_run(struct pc_follower *follower);

/* Visits what has been stored since the last time. */
int pc_follower_poll(struct pc_follower *follower);

/* Gives up the role until the next tick. */
void pc_follower_resign(struct pc_follower *follower);

/* Whether its last try to store events has failed. */
bool pc_follower_is_failing(const struct pc_follower *follower);
