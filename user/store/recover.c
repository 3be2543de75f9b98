// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Each table is read from both ends, up to the damage. For events, blocks and sessions, what lies
 * between is then read page by page, as a page that leads to many others may be among the damaged
 * ones.
 */
#include "store/recover.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/block_index.h"
#include "store/blocks.h"
#include "store/labels.h"
#include "store/older_events.h"

#define PAGE_COUNT_AT 28 /* in the file's header */
#define TABLE_LEAF 0x0d	 /* the first byte of such a page */

/* Returns whether there is a block after the one that @number has, and then gives its number. */
static int next_block(struct pc_store *store, int64_t *number)
{
	int64_t last = *number;

	PC_TRY(pc_db_number(store, number,
			    "SELECT block FROM blocks WHERE block > ? ORDER BY block LIMIT 1", "i",
			    last));
	return *number > last;
}

static int check_part(struct pc_store *store, int64_t part)
{
	for (int64_t i = 0; i < PC_INDEX_BLOCKS; i++)
		PC_TRY(pc_blocks_check(store, part * PC_INDEX_BLOCKS + i));
	return pc_block_index_check(store, part);
}

/* Each part is read in a transaction of its own, as others may be writing. */
static int check_blocks(struct pc_store *store)
{
	int64_t number = -1;
	int result;

	while ((result = next_block(store, &number)) > 0) {
		PC_TRY(pc_db_execute(store, "BEGIN"));
		PC_TRY(check_part(store, pc_block_index_part(number)));
		PC_TRY(pc_db_execute(store, "COMMIT"));
		number = (pc_block_index_part(number) + 1) * PC_INDEX_BLOCKS - 1;
	}
	return result;
}

static int check(struct pc_store *store)
{
	json_auto_t *faults = json_array();
	int64_t unreadable = 0;
	int version;

	PC_TRY(pc_db_connect(store));
	if (!pc_db_file_size(store, ""))
		return pc_fail(EBADMSG, "%s is empty", store->path);
	PC_TRY(version = pc_db_version(store));
	PC_TRY(pc_db_rows(
		store, faults,
		"SELECT replace(integrity_check, char(10), ' ') AS fault FROM pragma_integrity_check(1)",
		""));
	if (!pc_json_is(json_array_get(faults, 0), "fault", "ok"))
		return pc_fail(EBADMSG, "%s is damaged (%.200s); " PC_DB_RECOVER, store->path,
			       pc_json_string(json_array_get(faults, 0), "fault"));
	PC_TRY(pc_db_number(store, &unreadable,
			    "SELECT (SELECT count(*) FROM events WHERE NOT json_valid(fields))"
			    " + count(*) FROM sessions WHERE NOT json_valid(details)",
			    ""));
	if (unreadable)
		return pc_fail(EBADMSG,
			       "%s is damaged (%" PRId64
			       " events or sessions cannot be read); " PC_DB_RECOVER,
			       store->path, unreadable);
	return version < PC_DB_FIRST_WITH_BLOCKS ? 0 : check_blocks(store);
}

int pc_store_check(const char *state_dir)
{
	__store struct pc_store *store = pc_db_new(state_dir, O_RDONLY);

	return check(store);
}

struct salvage {
	struct pc_store *old, *new;
	struct pc_recovery *recovery;
};

struct table {
	const char *name;
	const char *is_sound; /* a condition on a row */
	bool has_rowid;
	char *columns, *order;
	sqlite3_stmt *insert;
	int64_t reached[2]; /* the last rowid that was read, forwards and backwards */
};

static void clear_table(struct table *table)
{
	free(table->columns);
	free(table->order);
	sqlite3_finalize(table->insert);
}

/* Returns whether all rows could be read. They begin with the rowid if the table has one. */
static int copy_rows(const struct salvage *s, const struct table *table, const char *sql,
		     int64_t *reached)
{
	__statement sqlite3_stmt *rows = NULL;
	int code = sqlite3_prepare_v2(s->old->db, sql, -1, &rows, NULL);

	while (rows && (code = sqlite3_step(rows)) == SQLITE_ROW) {
		for (int i = 0; i < sqlite3_column_count(rows); i++)
			sqlite3_bind_value(table->insert, i + 1, sqlite3_column_value(rows, i));
		if (sqlite3_step(table->insert) != SQLITE_DONE &&
		    sqlite3_errcode(s->new->db) != SQLITE_MISMATCH)
			return pc_db_fail(s->new);
		sqlite3_reset(table->insert);
		*reached = sqlite3_column_int64(rows, 0);
	}
	return code == SQLITE_DONE;
}

/* An imposter is SQLite's way to read the tree below any page as a table. */
static int copy_page(const struct salvage *s, const struct table *table, int page)
{
	__free char *create = pc_format("CREATE TABLE page (%s)", table->columns);
	__free char *sql = pc_format("SELECT rowid, * FROM page WHERE rowid > %" PRId64
				     " AND rowid < %" PRId64 " AND %s",
				     table->reached[0], table->reached[1], table->is_sound);
	int result;

	sqlite3_test_control(SQLITE_TESTCTRL_IMPOSTER, s->old->db, "main", 1, page);
	sqlite3_exec(s->old->db, create, NULL, NULL, NULL);
	sqlite3_test_control(SQLITE_TESTCTRL_IMPOSTER, s->old->db, "main", 0, 0);
	result = copy_rows(s, table, sql, &(int64_t){ 0 });
	sqlite3_test_control(SQLITE_TESTCTRL_IMPOSTER, s->old->db, "main", 0, 1);
	sqlite3_exec(s->old->db, "SELECT 1 FROM sqlite_schema", NULL, NULL, NULL);
	return result;
}

static int copy_pages(const struct salvage *s, const struct table *table)
{
	sqlite3_file *file = NULL;
	int64_t size = 0;
	uint8_t kind;

	PC_TRY(pc_db_number(s->new, &size, "PRAGMA page_size", ""));
	sqlite3_file_control(s->old->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	for (int page = 2;
	     file && file->pMethods && !file->pMethods->xRead(file, &kind, 1, (page - 1) * size);
	     page++)
		if (kind == TABLE_LEAF)
			PC_TRY(copy_page(s, table, page));
	return 0;
}

static int describe_table(const struct salvage *s, struct table *table)
{
	json_auto_t *rows = json_array();
	__free char *insert = NULL;
	const json_t *row;

	PC_TRY(pc_db_rows(
		s->new, rows,
		"SELECT group_concat(name) AS columns, group_concat('?' || (cid + 2)) AS places,"
		" group_concat(iif(pk, name || ' DESC', NULL)) AS key, (SELECT wr FROM pragma_table_list(?1)) AS keyed"
		" FROM pragma_table_info(?1)",
		"t", table->name));
	row = json_array_get(rows, 0);
	table->has_rowid = !pc_json_number(row, "keyed");
	table->columns = pc_strdup(pc_json_string(row, "columns"));
	table->order = pc_strdup(table->has_rowid ? "rowid DESC" : pc_json_string(row, "key"));
	/*
	 * A column that is another name for the rowid is NULL on its page, and the later value
	 * counts.
	 */
	insert = pc_format("INSERT OR IGNORE INTO %s (%s%s) VALUES (%s%s)", table->name,
			   table->columns, table->has_rowid ? ", rowid" : "",
			   pc_json_string(row, "places"), table->has_rowid ? ", ?1" : "");
	return pc_db_prepare(s->new, &table->insert, insert, "");
}

static void is_block(sqlite3_context *out, int argc, sqlite3_value **argv)
{
	const void *data = sqlite3_value_blob(*argv);
	__block struct pc_block *block = pc_block_decompress(0, data, sqlite3_value_bytes(*argv));

	sqlite3_result_int(out, block != NULL);
}

static const char *soundness_of(const char *table)
{
	if (!strcmp(table, "events"))
		return "typeof(time) = 'integer' AND verdict IN ('allow', 'deny', 'audit') AND json_valid(fields)";
	if (!strcmp(table, "blocks"))
		return "is_block(data)";
	if (!strcmp(table, "sessions"))
		return "typeof(name) = 'text' AND typeof(started) = 'integer' AND json_valid(details)";
	return NULL;
}

static int copy_table(const struct salvage *s, const char *name)
{
	__cleanup(clear_table) struct table table = { name, soundness_of(name),
						      .reached = { -1, INT64_MAX } };
	__free char *forwards = NULL, *backwards = NULL;
	int is_whole;

	PC_TRY(describe_table(s, &table));
	forwards = pc_format("SELECT %s, * FROM %s NOT INDEXED WHERE %s",
			     table.has_rowid ? "rowid" : "0", name, table.is_sound ?: "1");
	PC_TRY(is_whole = copy_rows(s, &table, forwards, &table.reached[0]));
	if (is_whole)
		return 0;
	pc_vec_push(&s->recovery->incomplete, pc_strdup(name));
	backwards = pc_format("%s ORDER BY %s", forwards, table.order);
	PC_TRY(copy_rows(s, &table, backwards, &table.reached[1]));
	return table.is_sound ? copy_pages(s, &table) : 0;
}

/* Those that only help to find blocks are left out. */
static int copy_tables(const struct salvage *s)
{
	json_auto_t *tables = json_array();

	sqlite3_create_function(s->old->db, "is_block", 1, SQLITE_UTF8, NULL, is_block, NULL, NULL);
	PC_TRY(pc_db_rows(
		s->new, tables,
		"SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
		" AND name NOT IN ('session_blocks', 'block_index', 'unindexed')",
		""));
	for (size_t i = 0; i < json_array_size(tables); i++)
		PC_TRY(copy_table(s, pc_json_string(json_array_get(tables, i), "name")));
	return 0;
}

static bool has_lost(const struct salvage *s, const char *table)
{
	return pc_strings_contain(&s->recovery->incomplete, table);
}

static int index_blocks(struct pc_store *store)
{
	int64_t number = -1;
	int result;

	while ((result = next_block(store, &number)) > 0) {
		__block struct pc_block *block = NULL;

		PC_TRY(pc_blocks_get(store, number, true, &block));
		PC_TRY(pc_blocks_put(store, block, 0));
		/* Their rows may have been found in pages that the migration had freed. */
		for (size_t i = 0; i < block->count; i++)
			PC_TRY(pc_older_events_remove(store, &block->events[i].row.position, 1));
	}
	return result ?: pc_block_index_catch_up(store, PC_NO_BLOCK);
}

/* Makes what has been kept consistent, and says in it what is missing. */
static int tie_up(const struct salvage *s)
{
	struct pc_recovery *r = s->recovery;
	int64_t newest = 0, once_newest = 0;

	PC_TRY(index_blocks(s->new));
	PC_TRY(pc_store_get_cursor(s->new, &newest));
	PC_TRY(pc_db_execute(
		s->new,
		"DELETE FROM settings WHERE rowid < (SELECT max(rowid) FROM settings);"
		"INSERT INTO sessions SELECT session, printf('%016x', session), '', min(earliest), max(latest), NULL, '{}', NULL"
		" FROM (SELECT session, earliest, latest FROM session_blocks UNION ALL SELECT session, time, time FROM events)"
		" WHERE session NOT IN (SELECT id FROM sessions) GROUP BY session"));
	PC_TRY(pc_db_number(
		s->new, &r->events,
		"SELECT (SELECT count(*) FROM events) + ifnull(sum(count), 0) FROM blocks", ""));
	PC_TRY(pc_db_number(s->new, &r->lost_events, "SELECT max(0, ? - expired - ?) FROM settings",
			    "ii", newest, r->events));
	PC_TRY(pc_db_run(s->new, "UPDATE settings SET expired = expired + ?", "i", r->lost_events));
	if (!pc_blocks_last_id(s->old, &once_newest))
		r->lost_events += MAX(0, MIN(once_newest - newest, INT32_MAX));
	if (r->lost_events || has_lost(s, "events") || has_lost(s, "blocks"))
		PC_TRY(pc_db_execute(
			s->new,
			"INSERT OR IGNORE INTO gaps VALUES ('the store was damaged, and some events could not be recovered')"));
	if (has_lost(s, "rings") || has_lost(s, "labels") || has_lost(s, "filesystems") ||
	    has_lost(s, "homes") || has_lost(s, "groups") || has_lost(s, "distrusted"))
		return pc_store_set_position(s->new, PC_LABELS_SERIAL, PC_LABELS_DAMAGED);
	return 0;
}

static int fill(const struct salvage *s)
{
	int version = pc_db_version(s->old);

	if (version == -ENOTSUP)
		return version;
	PC_TRY(pc_db_create(s->new, version > 0 ? version : 0));
	PC_TRY(pc_db_execute(s->new,
			     "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768; BEGIN"));
	/* The row of default settings makes way for the old store's, if that can be read. */
	sqlite3_exec(s->new->db, "UPDATE settings SET rowid = 0, max_size = 0, max_age = 0", NULL,
		     NULL, NULL);
	/* A freed page can hold an earlier state of a block. */
	sqlite3_exec(
		s->new->db,
		"CREATE TEMP TRIGGER latest BEFORE INSERT ON blocks BEGIN DELETE FROM blocks"
		" WHERE block = new.rowid AND (last_id, count) < (new.last_id, new.count); END",
		NULL, NULL, NULL);
	PC_TRY(copy_tables(s));
	PC_TRY(pc_db_execute(s->new, "DROP TRIGGER IF EXISTS latest"));
	PC_TRY(pc_db_execute(s->new, "COMMIT"));
	PC_TRY(pc_db_create(s->new, 0));
	PC_TRY(pc_db_execute(s->new, "BEGIN"));
	return tie_up(s) ?: pc_db_execute(s->new, "COMMIT");
}

static int move(const char *from, const char *to, const char *ending)
{
	__free char *source = pc_format("%s%s", from, ending),
		    *target = pc_format("%s%s", to, ending);

	return rename(source, target) && errno != ENOENT ?
		       pc_fail_errno("cannot rename %s", source) :
		       0;
}

/* The store has a file at every moment, and the damaged one keeps its log. */
static int swap_files(const struct salvage *s, const char *aside)
{
	const char *path = s->old->path;
	struct stat old;

	if (stat(path, &old) || chown(s->new->path, old.st_uid, old.st_gid) ||
	    chmod(s->new->path, old.st_mode) || link(path, aside))
		return pc_fail_errno("cannot move %s aside", path);
	PC_TRY(move(path, aside, "-wal"));
	PC_TRY(move(path, aside, "-shm"));
	return move(s->new->path, path, "");
}

/*
 * With its first page damaged, SQLite will not open the file at all. So this goes on with a copy
 * that has the first page of an empty database, in which only single pages can be read.
 */
static int read_without_schema(struct pc_store *old)
{
	__free char *path = pc_format("%s.copy", old->path);
	__close int to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), from = -1;
	sqlite3_int64 size = 0;
	unsigned char *page;
	ssize_t copied;

	pc_db_disconnect(old);
	from = open(old->path, O_RDONLY | O_CLOEXEC);
	while ((copied = sendfile(to, from, NULL, INT32_MAX)) > 0)
		;
	sqlite3_open(":memory:", &old->db);
	sqlite3_exec(old->db, "PRAGMA user_version = 0", NULL, NULL, NULL);
	page = pc_must(sqlite3_serialize(old->db, "main", &size, 0));
	memset(page + PAGE_COUNT_AT, 0, sizeof(uint32_t)); /* so that the file's size counts */
	copied = copied ?: pwrite(to, page, size, 0);
	sqlite3_free(page);
	pc_db_disconnect(old);
	if (copied > 0)
		sqlite3_open(path, &old->db);
	else
		pc_error_set("cannot copy %s: %m", old->path);
	unlink(path);
	return copied > 0 ? 0 : -EIO;
}

static int recover(const struct salvage *s)
{
	PC_TRY(pc_db_connect(s->old));
	sqlite3_db_config(s->old->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	/* The first lets it read a file that is shorter than its header says. */
	sqlite3_exec(s->old->db, "PRAGMA writable_schema = ON; PRAGMA wal_checkpoint", NULL, NULL,
		     NULL);
	if (sqlite3_exec(s->old->db, "SELECT count(*) FROM events WHERE 0", NULL, NULL, NULL) &&
	    pc_db_version(s->old) != -ENOTSUP)
		PC_TRY(read_without_schema(s->old));
	PC_TRY(fill(s));
	pc_db_disconnect(s->new);
	pc_db_disconnect(s->old);
	s->recovery->aside = pc_format("%s.damaged-%" PRId64, s->old->path,
				       (int64_t)(pc_clock_now(CLOCK_REALTIME) / PC_MILLISECOND));
	return swap_files(s, s->recovery->aside);
}

int pc_store_recover(const char *state_dir, struct pc_recovery *recovery)
{
	__store struct pc_store *old = pc_db_new(state_dir, O_RDWR), *new = NULL;
	int result;

	PC_TRY(pc_db_open_lock(old));
	PC_TRY(pc_db_lock(old, true));
	PC_TRY(pc_db_open_draft(old, &new));
	result = recover(&(struct salvage){ old, new, recovery });
	pc_db_disconnect(new);
	if (result)
		unlink(new->path);
	return result;
}
