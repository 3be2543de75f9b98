/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Keeping the store's files within its limit and within the disk.
 *
 * The write-ahead log has a budget, which is a small part of the limit. No transaction of the
 * collector's is larger, and events wait while a reader keeps the log from being reused. To remove
 * events takes room in the log too, so a file of reserved space is kept, to give up on a full disk.
 */
#pragma once

#include "store/store.h"

/*
 * Expires events until the store is within its limits, and makes room for the next transaction.
 * -EBUSY: unless @wait, try again soon. -ETXTBSY: a reader keeps the log from shrinking.
 */
int pc_store_make_room(struct pc_store *store, bool wait);

/* Whether the events that have been added since have left any of it. */
bool pc_store_has_room(const struct pc_store *store);

/* For a command that is about to shrink the store: lets it begin on a full disk. */
void pc_store_release_reserve(const char *state_dir);

/* For a command to call between its transactions. Those who wait for the lock only poll for it. */
void pc_store_let_others_write(void);

/* Expires one batch in a transaction of its own, and returns how many events that was. */
int pc_store_expire_batch(struct pc_store *store);

/* Gives free pages back to the filesystem. */
int pc_store_shrink(struct pc_store *store);
