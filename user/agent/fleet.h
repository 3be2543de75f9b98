/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Keeps the workers of uplink/uplink.h running, and knows how they are doing. */
#pragma once

#include <event2/event.h>

#include "base/memory.h"

struct pc_agent_fleet;

struct pc_agent_fleet *pc_agent_fleet_new(struct event_base *loop, const char *state_dir);

/* Gives the workers a few seconds to send the last events. */
void pc_agent_fleet_free(struct pc_agent_fleet *fleet);

/* With a NULL @uri, the node leaves its fleet. @secret is the file that has the URI, or NULL. */
int pc_agent_fleet_use(struct pc_agent_fleet *fleet, const char *uri, const char *secret);

struct pc_fleet_state {
	bool is_member, is_starting;
	const char *failure; /* or NULL */
	int64_t behind;
};

struct pc_fleet_state pc_agent_fleet_state(const struct pc_agent_fleet *fleet);
