/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The store's settings, and the expiry of events. Labels never expire, nor does the row of a
 * session that one of them names. What expires is added to its session's sums, so its totals stay
 * true.
 */
#pragma once

#include "store/store.h"

struct pc_store_settings {
	uint64_t max_size, max_age; /* bytes and seconds; 0 for no limit */
	bool mask_argv;
};

int pc_store_get_settings(struct pc_store *store, struct pc_store_settings *settings);
int pc_store_set_settings(struct pc_store *store, const struct pc_store_settings *settings);

/* Whether more than @limit bytes of the file are in use. */
int pc_store_is_over(struct pc_store *store, int64_t limit, bool *is_over);

/*
 * Removes events if the store is past @limit or its age, and returns how many. That changes about
 * so many @pages at most.
 */
int pc_store_expire(struct pc_store *store, int64_t limit, int64_t pages);

/* {size, events, sessions, labels, oldest, unmigrated} */
int pc_store_statistics(struct pc_store *store, json_t **statistics);

/* How many of the session's events have expired, or are missing from the files that were read. */
int pc_store_count_expired(struct pc_store *store, uint64_t session, int64_t *count);

/* The time of the newest event that has expired, or 0. */
int pc_store_horizon(struct pc_store *store, int64_t *time);

/* Appends {reason} for what is known to be missing from the files that were read. */
int pc_store_gaps(struct pc_store *store, json_t *rows);
