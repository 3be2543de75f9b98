/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Which blocks may have events with a given subject, object or writer.
 *
 * A B-tree over all events would change a page for each of them once it is large. So the index is
 * in parts, each of which covers a run of blocks and is written once, when the run is complete.
 * Until then its blocks are listed as unindexed, and every search looks into them.
 */
#pragma once

#include "store/block.h"
#include "store/database.h"

#define PC_INDEX_BLOCKS 64 /* in a part */
#define PC_NO_BLOCK INT64_MAX

static inline int64_t pc_block_index_part(int64_t block)
{
	return block / PC_INDEX_BLOCKS;
}

/*
 * Appends to the array @blocks the numbers of those from @first to @last that may have an
 * event with @keys. With @or_below, an event whose subject is a path below theirs counts too.
 */
int pc_block_index_search(struct pc_store *store, const struct pc_event_keys *keys, bool or_below,
			  int64_t first, int64_t last, json_t *blocks);

/* The rest run inside a transaction. */

/* -EBADMSG if the part lacks an entry. */
int pc_block_index_check(struct pc_store *store, int64_t part);

/* The failure for an index that does not fit its blocks. */
int pc_db_fail_index(const struct pc_store *store);

/* Lists a block as unindexed. */
int pc_block_index_postpone(struct pc_store *store, int64_t block);

/* Writes the parts that have unindexed blocks, except that of the block @growing. */
int pc_block_index_catch_up(struct pc_store *store, int64_t growing);

/* How many events a part's blocks have. */
int pc_block_index_count(struct pc_store *store, int64_t part, int64_t *count);

/*
 * After a part that had @before events has lost some: frees their entries each time that it halves.
 */
int pc_block_index_trim(struct pc_store *store, int64_t part, int64_t before);
