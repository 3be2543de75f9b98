// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The format: a key's hash is its CRC-32, begun with the number of its kind. The top byte of that
 * picks one of a part's rows, which is an array of 32-bit entries. Each has the rest of a hash
 * above a block's place in the part.
 */
#include "store/block_index.h"

#include <zlib.h>

#include "store/blocks.h"

#define BUCKETS 256
#define LEVELS_MAX 16 /* of a path's directories; a search below a deeper one uses the last */

enum key_kind {
	KEY_SUBJECT = 1,
	KEY_DIRECTORY,
	KEY_OBJECT,
	KEY_WRITER,
};

static uint32_t hash_of(enum key_kind kind, const void *key, size_t len)
{
	return crc32_z(kind, key, len);
}

static int64_t bucket_of(uint32_t hash)
{
	return hash >> 24;
}

static uint32_t entry_of(uint32_t hash, int64_t block)
{
	return hash << 8 | block % PC_INDEX_BLOCKS;
}

static uint32_t entry_at(const char *entries, size_t at)
{
	uint32_t entry;

	memcpy(&entry, entries + at, sizeof(entry));
	return entry;
}

static int search(struct pc_store *store, uint32_t hash, int64_t first, int64_t last,
		  json_t *blocks)
{
	__kept_statement sqlite3_stmt *rows = NULL;
	int result;

	PC_TRY(pc_db_reuse(
		store, &rows,
		"SELECT part, entries FROM block_index WHERE bucket = ? AND part BETWEEN ? AND ?",
		"iii", bucket_of(hash), pc_block_index_part(first), pc_block_index_part(last)));
	while ((result = pc_db_step(store, rows)) > 0) {
		const char *entries = sqlite3_column_blob(rows, 1);
		size_t len = sqlite3_column_bytes(rows, 1);

		for (size_t at = 0; at + sizeof(uint32_t) <= len; at += sizeof(uint32_t)) {
			uint32_t place = entry_at(entries, at) ^ entry_of(hash, 0);

			if (place < PC_INDEX_BLOCKS)
				json_array_append_new(blocks,
						      json_integer(sqlite3_column_int64(rows, 0) *
									   PC_INDEX_BLOCKS +
								   place));
		}
	}
	return result;
}

static int list_unindexed(struct pc_store *store, int64_t first, int64_t last, json_t *blocks)
{
	__kept_statement sqlite3_stmt *rows = NULL;
	int result;

	PC_TRY(pc_db_reuse(store, &rows, "SELECT block FROM unindexed WHERE block BETWEEN ? AND ?",
			   "ii", first, last));
	while ((result = pc_db_step(store, rows)) > 0)
		json_array_append_new(blocks, json_integer(sqlite3_column_int64(rows, 0)));
	return result;
}

static uint32_t hash_of_directory(const char *path)
{
	const char *end = strchrnul(path, '/');

	for (int level = 1; level < LEVELS_MAX && *end; level++)
		end = strchrnul(end + 1, '/');
	return hash_of(KEY_DIRECTORY, path, end - path);
}

/* In this order, a block that is indexed meanwhile is not missed. */
int pc_block_index_search(struct pc_store *store, const struct pc_event_keys *keys, bool or_below,
			  int64_t first, int64_t last, json_t *blocks)
{
	PC_TRY(list_unindexed(store, first, last, blocks));
	if (!keys->subject)
		return search(store,
			      hash_of(keys->object ? KEY_OBJECT : KEY_WRITER,
				      keys->object ? &keys->object : &keys->writer,
				      sizeof(uint64_t)),
			      first, last, blocks);
	if (or_below)
		PC_TRY(search(store, hash_of_directory(keys->subject), first, last, blocks));
	return search(store, hash_of(KEY_SUBJECT, keys->subject, strlen(keys->subject)), first,
		      last, blocks);
}

struct draft {
	pc_buffer buckets[BUCKETS];
	int64_t block; /* that is being added */
};

static void clear_draft(struct draft *draft)
{
	for (size_t i = 0; i < BUCKETS; i++)
		free(draft->buckets[i].items);
}

static void add_entry(struct draft *draft, uint32_t hash)
{
	pc_buffer *bucket = &draft->buckets[bucket_of(hash)];
	uint32_t entry = entry_of(hash, draft->block);

	for (size_t at = bucket->len; at; at -= sizeof(entry)) {
		uint32_t other = entry_at(bucket->items, at - sizeof(entry));

		if (other == entry)
			return;
		if ((uint8_t)other != (uint8_t)entry)
			break;
	}
	pc_buffer_add(bucket, &entry, sizeof(entry));
}

/* What it shares with the subject @before it has been added already. */
static void add_subject(struct draft *draft, const char *subject, const char *before)
{
	const char *slash = strchr(subject, '/');
	size_t same = 0;

	while (before && subject[same] && subject[same] == before[same])
		same++;
	if (before && subject[same] == before[same])
		return;
	add_entry(draft, hash_of(KEY_SUBJECT, subject, strlen(subject)));
	for (int level = 0; slash && level < LEVELS_MAX; level++, slash = strchr(slash + 1, '/'))
		if (slash >= subject + same)
			add_entry(draft, hash_of(KEY_DIRECTORY, subject, slash - subject));
}

static void add_block(struct draft *draft, struct pc_block *block)
{
	struct pc_event_keys before = { 0 };

	pc_block_find_keys(block);
	for (size_t i = 0; i < block->count; i++) {
		const struct pc_event_keys *keys = &block->events[i].keys;

		if (keys->subject)
			add_subject(draft, keys->subject, before.subject);
		if (keys->object && keys->object != before.object)
			add_entry(draft, hash_of(KEY_OBJECT, &keys->object, sizeof(keys->object)));
		if (keys->writer && keys->writer != before.writer)
			add_entry(draft, hash_of(KEY_WRITER, &keys->writer, sizeof(keys->writer)));
		before = *keys;
	}
}

/* The blocks that are listed as unindexed are left out unless @all are wanted. */
static int draft_part(struct pc_store *store, int64_t part, bool all, struct draft *draft)
{
	for (draft->block = part * PC_INDEX_BLOCKS; pc_block_index_part(draft->block) == part;
	     draft->block++) {
		__block struct pc_block *block = NULL;
		json_auto_t *listed = json_array();

		if (!all)
			PC_TRY(list_unindexed(store, draft->block, draft->block, listed));
		if (!json_array_size(listed))
			PC_TRY(pc_blocks_get(store, draft->block, true, &block));
		if (block)
			add_block(draft, block);
	}
	return 0;
}

int pc_db_fail_index(const struct pc_store *store)
{
	return pc_fail(EBADMSG, "%s is damaged (an index does not fit its events); " PC_DB_RECOVER,
		       store->path);
}

static int check_bucket(struct pc_store *store, int64_t part, int64_t bucket,
			const pc_buffer *needed)
{
	__kept_statement sqlite3_stmt *row = NULL;

	PC_TRY(pc_db_reuse(store, &row,
			   "SELECT entries FROM block_index WHERE bucket = ? AND part = ?", "ii",
			   bucket, part));
	PC_TRY(pc_db_step(store, row));
	for (size_t at = 0; at < needed->len; at += sizeof(uint32_t)) {
		const char *entries = sqlite3_column_blob(row, 0) ?: "";

		if (!memmem(entries, sqlite3_column_bytes(row, 0), needed->items + at,
			    sizeof(uint32_t)))
			return pc_db_fail_index(store);
	}
	return 0;
}

int pc_block_index_check(struct pc_store *store, int64_t part)
{
	__cleanup(clear_draft) struct draft draft = { 0 };

	PC_TRY(draft_part(store, part, false, &draft));
	for (int64_t i = 0; i < BUCKETS; i++)
		PC_TRY(check_bucket(store, part, i, &draft.buckets[i]));
	return 0;
}

static int write_part(struct pc_store *store, int64_t part)
{
	__cleanup(clear_draft) struct draft draft = { 0 };

	PC_TRY(draft_part(store, part, true, &draft));
	for (int64_t i = 0; i < BUCKETS; i++)
		PC_TRY(draft.buckets[i].len ?
			       pc_db_run(store, "REPLACE INTO block_index VALUES (?, ?, ?)", "iib",
					 i, part, &draft.buckets[i]) :
			       pc_db_run(store,
					 "DELETE FROM block_index WHERE bucket = ? AND part = ?",
					 "ii", i, part));
	return pc_db_run(store, "DELETE FROM unindexed WHERE block >= ? AND block < ?", "ii",
			 part * PC_INDEX_BLOCKS, draft.block);
}

int pc_block_index_postpone(struct pc_store *store, int64_t block)
{
	return pc_db_run(store, "INSERT OR IGNORE INTO unindexed VALUES (?)", "i", block);
}

int pc_block_index_catch_up(struct pc_store *store, int64_t growing)
{
	for (;;) {
		int64_t block = -1;

		PC_TRY(pc_db_number(store, &block,
				    "SELECT block FROM unindexed WHERE block / ? <> ? LIMIT 1",
				    "ii", (int64_t)PC_INDEX_BLOCKS, pc_block_index_part(growing)));
		if (block < 0)
			return 0;
		PC_TRY(write_part(store, pc_block_index_part(block)));
	}
}

int pc_block_index_count(struct pc_store *store, int64_t part, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT sum(count) FROM blocks WHERE block >= ? AND block < ?", "ii",
			    part * PC_INDEX_BLOCKS, (part + 1) * PC_INDEX_BLOCKS);
}

/* It has halved, roughly, when the highest bit of its count has gone. */
int pc_block_index_trim(struct pc_store *store, int64_t part, int64_t before)
{
	int64_t after = 0;

	PC_TRY(pc_block_index_count(store, part, &after));
	return (before ^ after) > after ? write_part(store, part) : 0;
}
