/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Listing and deciding the requests that gateways hold. docs/approvals.md has such a one's fields.
 */
#pragma once

#include "base/json.h"

/*
 * Appends those of @session, or with 0 of all. It fails if a gateway does not answer, and goes on.
 */
int pc_held_list(const char *state_dir, uint64_t session, json_t *requests);

struct pc_decision {
	bool approves;
	const char *by, *cause; /* a word for programs, and a sentence for people */
	uint64_t seconds;	/* for which it covers like requests too */
	bool whole_host;
};

/* @request is from the list. Fails with -ENOENT if it is held no more, or has another id by now. */
int pc_held_decide(const char *state_dir, const json_t *request,
		   const struct pc_decision *decision);
