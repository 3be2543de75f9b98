// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/blocks.h"

#include <inttypes.h>

#include "store/block_index.h"

#define CACHED_BYTES_MAX (8 << 20)
#define FULL_BYTES (128 << 10) /* each commit compresses the newest block anew */

static struct pc_block **place_in_cache(struct pc_store *store, int64_t number)
{
	return &store->blocks.cached[(uint64_t)number % PC_COUNT(store->blocks.cached)];
}

void pc_blocks_forget(struct pc_store *store, bool all)
{
	pc_block_release(pc_take(store->blocks.open));
	for (size_t i = 0; all && i < PC_COUNT(store->blocks.cached); i++)
		pc_block_release(pc_take(store->blocks.cached[i]));
}

static void keep(struct pc_store *store, struct pc_block *block)
{
	struct pc_block **place = place_in_cache(store, block->number);
	size_t bytes = 0;

	pc_block_hold(block);
	pc_block_release(pc_take(*place));
	for (size_t i = 0; i < PC_COUNT(store->blocks.cached); i++) {
		struct pc_block **other = &store->blocks.cached[i];

		bytes += *other ? (*other)->plain.len : 0;
		if (bytes > CACHED_BYTES_MAX)
			pc_block_release(pc_take(*other));
	}
	*place = block;
}

static int decompress(struct pc_store *store, int64_t number, sqlite3_stmt *row,
		      struct pc_block **block)
{
	struct pc_block *known = *place_in_cache(store, number);
	const void *data = sqlite3_column_blob(row, 0);
	size_t len = sqlite3_column_bytes(row, 0);

	if (known && known->number == number && known->compressed.len == len &&
	    !memcmp(known->compressed.items, data, len)) {
		*block = pc_block_hold(known);
		return 0;
	}
	*block = pc_block_decompress(number, data, len);
	if (!*block)
		return pc_fail(EBADMSG,
			       "%s is damaged (block %" PRId64
			       " of its events cannot be read); " PC_DB_RECOVER,
			       store->path, number);
	keep(store, *block);
	return 0;
}

int pc_blocks_get(struct pc_store *store, int64_t number, bool is_fresh, struct pc_block **block)
{
	struct pc_block *open = store->blocks.open, *known = *place_in_cache(store, number);
	__kept_statement sqlite3_stmt *query = NULL;
	int found;

	*block = open && open->number == number		       ? pc_block_hold(open) :
		 known && known->number == number && !is_fresh ? pc_block_hold(known) :
								 NULL;
	if (*block)
		return 0;
	PC_TRY(pc_db_reuse(store, &query, "SELECT data FROM blocks WHERE block = ?", "i", number));
	found = pc_db_step(store, query);
	return found > 0 ? decompress(store, number, query, block) : found;
}

static int64_t last_id_in(const struct pc_block *block)
{
	return block->events[block->count - 1].row.position;
}

int pc_blocks_last_id(struct pc_store *store, int64_t *id)
{
	*id = store->blocks.open ? last_id_in(store->blocks.open) : 0;
	return *id ? 0 :
		     pc_db_number(store, id,
				  "SELECT last_id FROM blocks ORDER BY block DESC LIMIT 1", "");
}

/* What a block has of one session, or of all. */
struct span {
	int64_t earliest, latest, first_seq, last_seq;
	pc_kinds kinds;
};

static struct span span_of(const struct pc_block *block, const uint64_t *session)
{
	struct span span = { INT64_MAX, INT64_MIN, INT64_MAX, INT64_MIN };

	for (size_t i = 0; i < block->count; i++) {
		const struct pc_event_row *row = &block->events[i].row;

		if (session && row->session != *session)
			continue;
		span = (struct span){ MIN(span.earliest, row->time), MAX(span.latest, row->time),
				      MIN(span.first_seq, (int64_t)row->seq),
				      MAX(span.last_seq, (int64_t)row->seq),
				      span.kinds | block->events[i].kind };
	}
	return span;
}

static bool is_last_of_its_session(const struct pc_block *block, size_t at)
{
	for (size_t later = at + 1; later < block->count; later++)
		if (block->events[later].row.session == block->events[at].row.session)
			return false;
	return true;
}

static int check_session(struct pc_store *store, const struct pc_block *block, uint64_t session)
{
	struct span all = span_of(block, NULL), own = span_of(block, &session);
	int64_t is_right = 0;

	PC_TRY(pc_db_number(
		store, &is_right,
		"SELECT 1 FROM blocks b JOIN session_blocks s USING (block) WHERE (block, session,"
		" b.earliest, b.latest, b.kinds, count, last_id, s.earliest, s.latest, s.kinds,"
		" first_seq, last_seq) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		"iiiiiiiiiiii", block->number, session, all.earliest, all.latest, all.kinds,
		(int64_t)block->count, last_id_in(block), own.earliest, own.latest, own.kinds,
		own.first_seq, own.last_seq));
	return is_right ? 0 : pc_db_fail_index(store);
}

int pc_blocks_check(struct pc_store *store, int64_t number)
{
	__block struct pc_block *block = NULL;

	PC_TRY(pc_blocks_get(store, number, true, &block));
	for (size_t i = 0; block && i < block->count; i++)
		if (is_last_of_its_session(block, i))
			PC_TRY(check_session(store, block, block->events[i].row.session));
	return 0;
}

static int put_session(struct pc_store *store, const struct pc_block *block, uint64_t session)
{
	struct span span = span_of(block, &session);

	if (!span.kinds)
		return pc_db_run(store,
				 "DELETE FROM session_blocks WHERE session = ? AND block = ?", "ii",
				 session, block->number);
	return pc_db_run(store, "REPLACE INTO session_blocks VALUES (?, ?, ?, ?, ?, ?, ?)",
			 "iiiiiii", session, block->number, span.earliest, span.latest, span.kinds,
			 span.first_seq, span.last_seq);
}

/* Writes @block, and what it has of the sessions that are in @changed from the index @first on. */
static int write_rows(struct pc_store *store, struct pc_block *block,
		      const struct pc_block *changed, size_t first)
{
	struct span span = span_of(block, NULL);

	for (size_t i = first; i < changed->count; i++)
		if (is_last_of_its_session(changed, i))
			PC_TRY(put_session(store, block, changed->events[i].row.session));
	pc_block_release(pc_take(*place_in_cache(store, block->number)));
	if (!block->count)
		return pc_db_run(store, "DELETE FROM blocks WHERE block = ?", "i", block->number);
	pc_block_compress(block);
	PC_TRY(pc_db_run(store, "REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)", "iiiiiib",
			 block->number, span.earliest, span.latest, span.kinds,
			 (int64_t)block->count, last_id_in(block), &block->compressed));
	keep(store, block);
	return 0;
}

int pc_blocks_put(struct pc_store *store, struct pc_block *block, size_t first)
{
	PC_TRY(pc_block_index_postpone(store, block->number));
	return write_rows(store, block, block, first);
}

int pc_blocks_flush(struct pc_store *store)
{
	__block struct pc_block *block = pc_take(store->blocks.open);

	return block ? pc_blocks_put(store, block, store->blocks.written) : 0;
}

/* Opens the block for the id after @last, or the one after that block if it is large already. */
static int open_block(struct pc_store *store, int64_t last, int64_t *id)
{
	__block struct pc_block *block = NULL;

	*id = last + 1;
	if (*id % PC_BLOCK_EVENTS)
		PC_TRY(pc_blocks_get(store, *id >> PC_BLOCK_BITS, true, &block));
	if (block && block->plain.len >= FULL_BYTES) {
		*id = (block->number + 1) << PC_BLOCK_BITS;
		pc_block_release(pc_take(block));
		PC_TRY(pc_db_run(store, "UPDATE settings SET expired = expired + ?", "i",
				 *id - last - 1));
	}
	if (!block && (*id >> PC_BLOCK_BITS) % PC_INDEX_BLOCKS == 0)
		PC_TRY(pc_block_index_catch_up(store, *id >> PC_BLOCK_BITS));
	store->blocks.open = pc_take(block) ?: pc_block_new(*id >> PC_BLOCK_BITS);
	store->blocks.written = store->blocks.open->count;
	pc_block_release(pc_take(*place_in_cache(store, *id >> PC_BLOCK_BITS)));
	return 0;
}

int pc_blocks_append(struct pc_store *store, const struct pc_event_row *event, int64_t *id)
{
	int64_t last = 0;

	if (store->blocks.open) {
		*id = last_id_in(store->blocks.open) + 1;
	} else {
		PC_TRY(pc_store_get_cursor(store, &last));
		PC_TRY(open_block(store, last, id));
	}
	pc_block_add(store->blocks.open, *id, event);
	return (*id + 1) % PC_BLOCK_EVENTS && store->blocks.open->plain.len < FULL_BYTES ?
		       0 :
		       pc_blocks_flush(store);
}

/* Takes those of @ids that are in the block of the first, and returns how many they are. */
static int remove_from_block(struct pc_store *store, const int64_t *ids, size_t count)
{
	__block struct pc_block *old = NULL, *new = pc_block_new(*ids >> PC_BLOCK_BITS);
	size_t taken = 0, at = 0;

	while (taken < count && ids[taken] >> PC_BLOCK_BITS == new->number)
		taken++;
	PC_TRY(pc_blocks_get(store, new->number, true, &old));
	if (!old)
		return (int)taken;
	for (size_t i = 0; i < old->count; i++) {
		const struct pc_event_row *row = &old->events[i].row;

		while (at < taken && ids[at] < row->position)
			at++;
		if (at == taken || ids[at] != row->position)
			pc_block_add(new, row->position, row);
	}
	PC_TRY(write_rows(store, new, old, 0));
	return (int)taken;
}

int pc_blocks_remove(struct pc_store *store, const int64_t *ids, size_t count)
{
	PC_TRY(pc_blocks_flush(store));
	for (size_t at = 0; at < count;) {
		int64_t part = pc_block_index_part(ids[at] >> PC_BLOCK_BITS), before = 0;

		PC_TRY(pc_block_index_count(store, part, &before));
		while (at < count && pc_block_index_part(ids[at] >> PC_BLOCK_BITS) == part) {
			int taken = remove_from_block(store, ids + at, count - at);

			PC_TRY(taken);
			at += taken;
		}
		PC_TRY(pc_block_index_trim(store, part, before));
	}
	return 0;
}
