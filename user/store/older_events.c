// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/older_events.h"

#include "base/clock.h"
#include "events/packed_text.h"
#include "store/block_index.h"
#include "store/blocks.h"
#include "store/co_writers.h"
#include "store/space.h"
#include "sys/process.h"

#define STEP_TIME (5 * PC_MILLISECOND) /* for which a session that starts may have to wait */
#define SELECT \
	"SELECT id, session, seq, time, type, verdict, alert, fields, json_valid(fields) FROM events"

pid_t pc_store_find_older_process(const char *state_dir, const char *file)
{
	__free char *path = pc_format("%s/%s", state_dir, file);
	__free char *lock = pc_format("%s/" PC_STORE_LOCK, state_dir);
	__vec pc_pids pids = { 0 };

	pc_process_list(&pids);
	pc_vec_each(pid, &pids)
		if (*pid != getpid() && pc_process_has_open(*pid, path) &&
		    !pc_process_has_open(*pid, lock))
			return *pid;
	return 0;
}

/* The table has one of them, so that the search is repeated only when that one has ended. */
int pc_older_events_note_user(struct pc_store *store)
{
	pid_t pid = pc_store_find_older_process(store->directory, basename(store->path));
	struct pc_process_stat stat = { 0 };

	PC_TRY(pc_db_run(store, "DELETE FROM older_user", ""));
	if (!pid)
		return pc_db_note_all_slots(store);
	pc_process_stat(pid, &stat);
	return pc_db_run(store, "INSERT INTO older_user VALUES (?, ?, ?)", "tii", pc_boot_id(), (int64_t)pid, stat.started) ?:
		       true;
}

/* Returns whether one has been noted. Sets @pid if it still runs, and else to 0. */
static int read_user(struct pc_store *store, pid_t *pid)
{
	json_auto_t *rows = json_array();
	const json_t *row;

	PC_TRY(pc_db_rows(store, rows, "SELECT boot, process, started FROM older_user", ""));
	row = json_array_get(rows, 0);
	*pid = (pid_t)pc_json_number(row, "process");
	if (row && !(pc_json_is(row, "boot", pc_boot_id()) &&
		     pc_process_is_alive(*pid, pc_json_number(row, "started"))))
		*pid = 0;
	return row != NULL;
}

int pc_store_older_user(struct pc_store *store, pid_t *pid)
{
	PC_TRY(read_user(store, pid));
	return 0;
}

int pc_older_events_are_shared(struct pc_store *store)
{
	pid_t pid = 0;
	int result;

	if (store->sharing != PC_SHARING_UNKNOWN)
		return store->sharing == PC_SHARING_NOW;
	PC_TRY(result = read_user(store, &pid));
	if (result && !pid)
		PC_TRY(result = pc_older_events_note_user(store));
	store->sharing = result ? PC_SHARING_NOW : PC_SHARING_OVER;
	return result;
}

int pc_older_events_add(struct pc_store *store, const struct pc_event_row *event, int64_t *id)
{
	struct pc_event_keys keys = pc_event_keys_of(event->fields);
	__vec pc_buffer text = { 0 };

	pc_buffer_add_text(&text, "{");
	pc_packed_write(event->fields, &text);
	PC_TRY(pc_db_run(
		store,
		"INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, 0))",
		"iiittittii", event->session, event->seq, event->time, event->type, event->verdict,
		(int64_t)event->alert, pc_buffer_text(&text), keys.subject, keys.object,
		keys.writer));
	*id = sqlite3_last_insert_rowid(store->db);
	store->room -= PC_DB_PAGE / 4 + (int64_t)text.len; /* for its indexes */
	return 0;
}

int pc_older_events_last_id(struct pc_store *store, int64_t *id)
{
	*id = 0;
	return store->has_no_older_events ?
		       0 :
		       pc_db_number(store, id, "SELECT max(id) FROM events", "");
}

static const char *index_for(const struct pc_scan_filter *f)
{
	if (f->last - f->after <= PC_BLOCK_EVENTS)
		return "NOT INDEXED";
	if (f->keys.object)
		return "INDEXED BY events_by_object";
	if (f->keys.writer)
		return "INDEXED BY events_by_writer";
	if (f->after && f->order == PC_BY_ARRIVAL)
		return "NOT INDEXED";
	if (f->keys.subject)
		return "INDEXED BY events_by_subject";
	if (!(f->kinds & PC_KINDS_QUIET))
		return f->session ? "INDEXED BY events_alerts" : "INDEXED BY events_alerts_by_time";
	if (f->session || f->sessions)
		return "INDEXED BY events_by_session";
	return f->order == PC_BY_TIME ? "INDEXED BY events_by_time" : "NOT INDEXED";
}

/* Only constants go into the text. '0' follows '/'. */
static char *find_sql(const struct pc_scan_filter *f)
{
	static const char *const columns[] = {
		[PC_BY_TIME] = "time",
		[PC_BY_SEQ] = "seq",
		[PC_BY_ARRIVAL] = "id",
	};
	/* A session's index is in the order of time, which serves for that of arrival too. */
	const char *order =
		f->order == PC_BY_ARRIVAL && f->session && !f->after ? "time" : columns[f->order];

	return pc_format(
		"SELECT %s, id FROM events %s WHERE id > ?1 AND id <= ?2 AND time BETWEEN ?3 AND ?4"
		"%s%s%s%s%s%s%s ORDER BY %s%s LIMIT ?11",
		columns[f->order], index_for(f), f->session ? " AND session = ?5" : "",
		f->sessions ? " AND session IN (SELECT value FROM json_each(?6))" : "",
		f->kinds & PC_KINDS_QUIET ? "" : " AND alert",
		~f->kinds ? " AND kind_of(type, alert) & ?7" : "",
		!f->keys.subject ?
			"" :
		f->or_below ?
			" AND subject >= ?8 AND subject < ?8 || '0' AND (subject = ?8 OR subject >= ?8 || '/')" :
			" AND subject = ?8",
		f->keys.object ? " AND object = ?9" : "", f->keys.writer ? " AND writer = ?10" : "",
		order, f->backwards ? " DESC" : "");
}

int pc_older_events_find(struct pc_store *store, const struct pc_scan_filter *f,
			 const char *sessions,
			 void (*found)(int64_t value, int64_t id, void *context), void *context)
{
	__kept_statement sqlite3_stmt *rows = NULL;
	__free char *sql = NULL;
	int64_t last;
	int result;

	PC_TRY(pc_older_events_last_id(store, &last));
	if (last <= f->after)
		return 0;
	sql = find_sql(f);
	PC_TRY(pc_db_reuse(store, &rows, sql, "iiiiititiii", f->after, f->last, f->since, f->until,
			   f->session, sessions, f->kinds, f->keys.subject, f->keys.object,
			   f->keys.writer, f->needed ?: -1));
	while ((result = pc_db_step(store, rows)) > 0)
		found(sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1), context);
	return result;
}

static void copy_row(sqlite3_stmt *row, struct pc_block *block)
{
	__vec pc_buffer fields = { 0 };

	pc_packed_read_exactly(pc_db_text(row, 7), &fields);
	pc_block_add(block, sqlite3_column_int64(row, 0),
		     &(struct pc_event_row){
			     sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
			     sqlite3_column_int64(row, 3), pc_db_text(row, 4), pc_db_text(row, 5),
			     sqlite3_column_int(row, 6), pc_packed_in(&fields) });
}

int pc_older_events_get(struct pc_store *store, int64_t id, struct pc_block **block)
{
	__kept_statement sqlite3_stmt *row = NULL;
	int found;

	PC_TRY(pc_db_reuse(store, &row, SELECT " WHERE id = ?", "i", id));
	PC_TRY(found = pc_db_step(store, row));
	*block = found ? pc_block_new(id >> PC_BLOCK_BITS) : NULL;
	if (found)
		copy_row(row, *block);
	return 0;
}

int pc_older_events_remove(struct pc_store *store, const int64_t *ids, size_t count)
{
	int64_t last;

	PC_TRY(pc_older_events_last_id(store, &last));
	for (size_t i = 0; i < count && ids[i] <= last; i++)
		PC_TRY(pc_db_run(store, "DELETE FROM events WHERE id = ?", "i", ids[i]));
	return 0;
}

/* Adds those events of @from, if it is there, whose ids are above @block's and below @end. */
static void copy_events(const struct pc_block *from, int64_t end, struct pc_block *block)
{
	for (size_t i = 0; from && i < from->count; i++) {
		const struct pc_event_row *row = &from->events[i].row;

		if (row->position < end &&
		    (!block->count || row->position > block->events[block->count - 1].row.position))
			pc_block_add(block, row->position, row);
	}
}

/* Fills @block with its rows and the events that it @had, and returns how many rows there were. */
static int merge_rows(struct pc_store *store, const struct pc_block *had, struct pc_block *block)
{
	__kept_statement sqlite3_stmt *rows = NULL;
	int result, count = 0;

	PC_TRY(pc_db_reuse(store, &rows, SELECT " WHERE id >= ? ORDER BY id", "i",
			   block->number << PC_BLOCK_BITS));
	for (; (result = pc_db_step(store, rows)) > 0; count++) {
		if (!sqlite3_column_int(rows, 8))
			return pc_fail(EBADMSG,
				       "%s is damaged (an event cannot be read); " PC_DB_RECOVER,
				       store->path);
		copy_events(had, sqlite3_column_int64(rows, 0), block);
		copy_row(rows, block);
	}
	copy_events(had, INT64_MAX, block);
	return result ?: count;
}

/* Moves the rows that share a block with the @last, and returns how many. */
static int move_block(struct pc_store *store, int64_t last)
{
	__block struct pc_block *block = pc_block_new(last >> PC_BLOCK_BITS), *had = NULL;
	int moved;

	PC_TRY(pc_blocks_get(store, block->number, true, &had));
	PC_TRY(moved = merge_rows(store, had, block));
	PC_TRY(pc_blocks_put(store, block, 0));
	PC_TRY(pc_db_run(store, "DELETE FROM events WHERE id >= ?", "i",
			 block->number << PC_BLOCK_BITS));
	return moved;
}

static int move_blocks(struct pc_store *store)
{
	int moved = 0, result = pc_older_events_are_shared(store);
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + STEP_TIME, last;

	if (result)
		return result < 0 ? result : 0;
	PC_TRY(pc_older_events_last_id(store, &last));
	while (last &&
	       (!moved || (pc_store_has_room(store) && pc_clock_now(CLOCK_MONOTONIC) < deadline))) {
		PC_TRY(result = move_block(store, last));
		moved += result;
		store->room -= (int64_t)result * PC_DB_PAGE;
		PC_TRY(pc_older_events_last_id(store, &last));
	}
	return pc_block_index_catch_up(store, last ? last >> PC_BLOCK_BITS : PC_NO_BLOCK) ?: moved;
}

int pc_store_migrate_events(struct pc_store *store, bool wait)
{
	int64_t last;
	pid_t pid;
	int moved;

	PC_TRY(pc_older_events_last_id(store, &last));
	store->has_no_older_events = !last && store->sharing == PC_SHARING_OVER;
	if (!last)
		return 0;
	PC_TRY(pc_store_older_user(store, &pid));
	if (pid)
		return 0;
	PC_TRY(pc_store_make_room(store, wait));
	PC_TRY(pc_store_begin(store, wait));
	moved = move_blocks(store);
	return pc_store_end(store, moved) ?: moved;
}

int pc_store_count_unmigrated(struct pc_store *store, int64_t *count)
{
	return pc_db_number(
		store, count,
		"SELECT (SELECT max(id) FROM events) - (SELECT min(id) FROM events) + 1", "");
}
