/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One session in a trace: who it is, what it did, and what is missing from its record. */
#pragma once

#include "store/store.h"

/* Adds it to the trace's `sessions`, and to @described by its id, unless it is there. */
int pc_activity_describe(struct pc_store *store, json_t *trace, json_t *described,
			 uint64_t session);

/* Gives such a description its `then`: what the session did from @time on. */
int pc_activity_since(struct pc_store *store, json_t *description, int64_t time);

/*
 * Gives one that has a `then` its `conduct` too. Commands and new hosts count from the time at
 * which it had @taken what matters most, or with 0, like the rest.
 */
int pc_activity_conduct(struct pc_store *store, json_t *description, int64_t taken);

/* Appends its conduct in words, what matters first. They are escaped for a terminal. */
void pc_activity_tell(const json_t *description, pc_strings *lines);

/* The session has to have been described, unless it is 0, which stands for none. */
void pc_activity_add_gap(json_t *trace, const json_t *described, uint64_t session,
			 const char *reason);

/* Adds the gaps that are no one session's, for a trace that goes back to @since. */
int pc_activity_add_store_gaps(struct pc_store *store, json_t *trace, int64_t since);
