/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One session in a trace: who it is, what it did, and what is missing from its record. */
#pragma once

#include "store/store.h"

/* Adds it to the trace's `sessions`, and to @described by its id, unless it is there. */
int pc_activity_describe(struct pc_store *store, json_t *trace, json_t *described,
			 uint64_t session);

/* Gives such a description its `then`: what the session did from @time on. */
int pc_activity_since(struct pc_store *store, json_t *description, int64_t time);

/* The session has to have been described. */
void pc_activity_add_gap(json_t *trace, const json_t *described, uint64_t session,
			 const char *reason);
