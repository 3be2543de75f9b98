/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The table `events`, in which formats 1 to 3 keep a row for each event.
 *
 * A store opens at once with that table as it is, and scans read it beside the blocks. Its rows are
 * then moved into blocks, the newest first, in short transactions. That waits while a process of
 * portcullis 0.2 has the store open, as it knows only this table; so long, new events go there too.
 */
#pragma once

#include "store/migrate.h"
#include "store/scan.h"

/* Call in the transaction that brings the store to format 4. */
int pc_older_events_note_user(struct pc_store *store);

/* Returns whether new events have to go into that table. Call in a transaction. */
int pc_older_events_are_shared(struct pc_store *store);

int pc_older_events_add(struct pc_store *store, const struct pc_event_row *event, int64_t *id);

/* The highest id in it, or 0. */
int pc_older_events_last_id(struct pc_store *store, int64_t *id);

/* Calls @found with the value that @filter orders each match by. @sessions are its own, as text. */
int pc_older_events_find(struct pc_store *store, const struct pc_scan_filter *filter,
			 const char *sessions,
			 void (*found)(int64_t value, int64_t id, void *context), void *context);

/* Gives a block with just that event, or NULL. */
int pc_older_events_get(struct pc_store *store, int64_t id, struct pc_block **block);

int pc_older_events_remove(struct pc_store *store, const int64_t *ids, size_t count);
