/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the files that turn events into calls share. */
#pragma once

#include "replay/calls.h"

/* The object at @key in @map, made if need be. NULL once there is no room, which jansson takes. */
json_t *pc_calls_entry(struct pc_calls *calls, json_t *map, const char *key);

/* A copy that lasts as long as @calls. */
const char *pc_calls_keep(struct pc_calls *calls, const char *text);

/* The event's `name` if a rule can hold it as it is, else NULL. */
const char *pc_calls_usable_name(const json_t *fields);

/* These fill in @call, and return whether the event is one. */
bool pc_read_lookup(struct pc_calls *calls, const struct pc_event_row *event, const json_t *fields,
		    struct pc_call *call);
bool pc_read_connection(struct pc_calls *calls, const struct pc_event_row *event,
			const json_t *fields, struct pc_call *call);

bool pc_read_http_request(struct pc_calls *calls, const json_t *fields, struct pc_call *call);

/* Fills in `inspecting`. */
void pc_read_inspected_hosts(struct pc_calls *calls);

/*
 * Fills in the call's `asked`, `proxied` and `peer`. Returns what is known of that peer, or NULL.
 */
json_t *pc_read_ends(struct pc_calls *calls, const json_t *fields, struct pc_call *call);

static inline bool pc_call_never(struct pc_call *call, const char *why)
{
	call->kind = PC_CALL_NEVER;
	call->why = why;
	return true;
}

#define PC_UNUSABLE "no rule can name it"
