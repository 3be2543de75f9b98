/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Choosing a set of sessions, for every command that takes one. */
#pragma once

#include "store/store.h"

/* A session is chosen if it passes each of these that is not NULL. */
struct pc_session_filter {
	json_t *ids;	   /* an object whose keys are the ids */
	const char *group; /* a pattern */
	json_t *labels;	   /* patterns, by key */
};

void pc_session_filter_clear(struct pc_session_filter *filter);

#define __session_filter __cleanup(pc_session_filter_clear)

bool pc_session_filter_is_set(const struct pc_session_filter *filter);

/* @details are those of the session's row. */
bool pc_session_filter_takes(const struct pc_session_filter *filter, uint64_t id,
			     const json_t *details);

/*
 * Appends the ids that it takes to the array @ids, as numbers. With a @cursor, it looks only at the
 * sessions of the events that arrived after that.
 */
int pc_store_filter_sessions(struct pc_store *store, const struct pc_session_filter *filter,
			     int64_t cursor, json_t *ids);
