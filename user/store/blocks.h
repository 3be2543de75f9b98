/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The table of blocks, and that of the blocks in which each session has events.
 *
 * A transaction adds events to the newest block in memory, and writes it when it is full or at the
 * commit. Blocks that have been read are kept, and serve for as long as their rows stay the same.
 */
#pragma once

#include "store/block.h"
#include "store/database.h"

/*
 * Gives the caller a reference, or NULL if there is no such block. Unless @is_fresh, a copy that is
 * out of date will do.
 */
int pc_blocks_get(struct pc_store *store, int64_t number, bool is_fresh, struct pc_block **block);

/* The highest id in any block, or 0. */
int pc_blocks_last_id(struct pc_store *store, int64_t *id);

/* The rest run inside a transaction. */

/* -EBADMSG if the block cannot be read, or a row that leads to it is wrong. */
int pc_blocks_check(struct pc_store *store, int64_t number);

/* Sets @id to that of the copy which it adds. */
int pc_blocks_append(struct pc_store *store, const struct pc_event_row *event, int64_t *id);

/* Writes what has been appended. */
int pc_blocks_flush(struct pc_store *store);

/* Writes a block that is new or has gained events, from its event at the index @first on. */
int pc_blocks_put(struct pc_store *store, struct pc_block *block, size_t first);

/* Removes the events with these @ids, which are in order. */
int pc_blocks_remove(struct pc_store *store, const int64_t *ids, size_t count);

/* Forgets what has been appended since the last flush, and with @all what has been read too. */
void pc_blocks_forget(struct pc_store *store, bool all);
