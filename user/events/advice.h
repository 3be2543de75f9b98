/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Tells the person at the terminal of each distinct alert, and how to permit what was denied. */
#pragma once

#include "events/types.h"
#include "policy/policy.h"

struct pc_advisor {
	const struct pc_policy *policy;
	const pc_strings *search;    /* the resolver's search list */
	json_t *said;		     /* the caller frees this */
	size_t lines, request_lines; /* that have been said, or would have been */
	size_t denials;		     /* distinct ones */
	uint64_t live_session;	     /* while it can be reloaded, and nobody has been told how */
	bool told_taint[2];	     /* by whether it is in audit mode */

	/*
	 * Called before an alert is told. It may name the writers in @fields, and set
	 * `no_rule_because` there to withhold the advice.
	 */
	void (*look_up)(const struct pc_event_row *event, json_t *fields, void *context);
	void *context;
};

/* A pc_event_visitor for a pc_advisor. */
int pc_advise(const struct pc_event_row *event, void *context);
