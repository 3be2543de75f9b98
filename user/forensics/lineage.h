/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The sessions before and after a path or a session. The result is the document that `trace --json`
 * prints; docs/trace.md has its fields.
 */
#pragma once

#include "store/store.h"

#define PC_LINEAGE_LIMIT 500 /* unless the user gives another */

struct pc_lineage_request {
	const char *path; /* or NULL, for `session` */
	uint64_t session;
	size_t limit;	   /* of edges, each way */
	bool exposed_only; /* just those after it, each once, and not what they did */
	bool downstream_only;
};

int pc_lineage_trace(struct pc_store *store, const struct pc_lineage_request *request,
		     json_t **trace);
