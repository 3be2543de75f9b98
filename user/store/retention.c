// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/retention.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/database.h"

#define CONTACTS_KEPT "4096" /* of a session that floods */
/* The labels alone can exceed the size limit. So many events stay, unless they are large. */
#define ALWAYS_KEPT 1000
#define ALWAYS_KEPT_BYTES (512 << 10)
#define FLOODERS_NEWEST "10" /* that it keeps */
#define MINUTE (60 * PC_SECOND)
#define DAY (86400 * PC_SECOND)

int pc_store_get_settings(struct pc_store *store, struct pc_store_settings *settings)
{
	json_auto_t *rows = json_array();
	const json_t *row;

	PC_TRY(pc_db_rows(store, rows, "SELECT max_size, max_age, mask_argv FROM settings", ""));
	row = json_array_get(rows, 0);
	*settings = (struct pc_store_settings){ pc_json_number(row, "max_size"),
						pc_json_number(row, "max_age"),
						pc_json_number(row, "mask_argv") };
	return 0;
}

int pc_store_set_settings(struct pc_store *store, const struct pc_store_settings *settings)
{
	return pc_db_run(store, "UPDATE settings SET max_size = ?, max_age = ?, mask_argv = ?",
			 "iii", settings->max_size, settings->max_age,
			 (int64_t)settings->mask_argv);
}

static int used_bytes(struct pc_store *store, int64_t *bytes)
{
	return pc_db_number(store, bytes,
			    "SELECT (page_count - freelist_count) * page_size"
			    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
			    "");
}

int pc_store_is_over(struct pc_store *store, int64_t limit, bool *is_over)
{
	int64_t bytes = 0;

	PC_TRY(used_bytes(store, &bytes));
	*is_over = bytes > limit;
	return 0;
}

static int choose_by_age(struct pc_store *store, int64_t before, int64_t count)
{
	return pc_db_run(
		store,
		"INSERT INTO doomed SELECT id FROM events WHERE time < ? ORDER BY time LIMIT ?",
		"ii", before, count);
}

/* The session with the most bytes among the newest events. */
static int find_large_events(struct pc_store *store, int64_t *session, int64_t *bytes)
{
	__statement sqlite3_stmt *query = NULL;

	PC_TRY(pc_db_prepare(
		store, &query,
		"SELECT session, sum(bytes) FROM (SELECT session, length(CAST(fields AS BLOB)) AS bytes FROM events"
		" ORDER BY id DESC LIMIT ?) GROUP BY 1 ORDER BY 2 DESC",
		"i", (int64_t)ALWAYS_KEPT));
	PC_TRY(pc_db_step(store, query));
	*session = sqlite3_column_int64(query, 0);
	*bytes = sqlite3_column_int64(query, 1);
	return 0;
}

/*
 * A session with over a quarter of all events, or with very large ones, gives up its own first,
 * alerts last. Otherwise a flood would be a way to erase what others, and it itself, did before.
 */
static int choose_by_size(struct pc_store *store, int64_t limit, int64_t count)
{
	__free char *routine = pc_db_types_with(PC_IS_ROUTINE),
		    *lasting = pc_db_types_with(PC_IS_LASTING);
	int64_t total = 0, flooder = 0, bytes = 0, spare;

	PC_TRY(pc_db_number(store, &total,
			    "SELECT (SELECT max(id) FROM events) - expired FROM settings", ""));
	PC_TRY(find_large_events(store, &flooder, &bytes));
	spare = bytes > ALWAYS_KEPT_BYTES && total <= ALWAYS_KEPT + count ? total / 8 + 1 :
									    total - ALWAYS_KEPT;
	if (spare <= 0)
		return 0;
	count = count < spare ? count : spare;
	flooder = bytes > limit / 8 ? flooder : 0;
	PC_TRY(pc_db_number(
		store, &flooder,
		"SELECT id FROM (SELECT id, (SELECT seq FROM events WHERE session = s.id ORDER BY time DESC"
		"  LIMIT 1) - ifnull((SELECT events FROM expired WHERE session = s.id), 0) AS count"
		" FROM sessions s ORDER BY rowid DESC LIMIT 4096) WHERE count > ? ORDER BY count DESC",
		"i", total / 4 > ALWAYS_KEPT ? total / 4 : ALWAYS_KEPT));
	if (flooder)
		PC_TRY(pc_db_run(
			store,
			"DELETE FROM contacts WHERE session = ?1 AND NOT shared AND host IN (SELECT host FROM contacts"
			" WHERE session = ?1 ORDER BY first LIMIT ?2 OFFSET " CONTACTS_KEPT ")",
			"ii", flooder, count));
	if (flooder)
		PC_TRY(pc_db_run(
			store,
			"INSERT INTO doomed SELECT id FROM (SELECT id, time FROM events WHERE session = ?"
			" AND " PC_DB_TYPE_IN(
				"?") " AND NOT alert ORDER BY time DESC LIMIT ? OFFSET " FLOODERS_NEWEST
				     ")",
			"iti", flooder, routine, count));
	if (flooder && !sqlite3_changes(store->db))
		PC_TRY(pc_db_run(
			store,
			"INSERT INTO doomed SELECT id FROM events WHERE session = ? AND NOT " PC_DB_TYPE_IN(
				"?") " ORDER BY time LIMIT ? OFFSET ?",
			"itii", flooder, lasting, count, (int64_t)ALWAYS_KEPT));
	if (flooder && sqlite3_changes(store->db))
		return 0;
	return pc_db_run(store, "INSERT INTO doomed SELECT id FROM events ORDER BY id LIMIT ?", "i",
			 count);
}

/* The newest event stays, or its id would be given out again, behind a follower's back. */
static const char remove_doomed[] =
	"DELETE FROM doomed WHERE id = (SELECT max(id) FROM events);"
	"INSERT INTO expired SELECT session, " PC_DB_TOTALS " FROM events WHERE id IN doomed"
	" GROUP BY session ON CONFLICT DO UPDATE SET last_seq = max(last_seq, excluded.last_seq),"
	" events = events + excluded.events, denied = denied + excluded.denied,"
	" audited = audited + excluded.audited, alerts = alerts + excluded.alerts,"
	" lost = lost + excluded.lost, lookups = lookups + excluded.lookups,"
	" connections = connections + excluded.connections, files = files + excluded.files,"
	" foreigns = foreigns + excluded.foreigns, consumes = consumes + excluded.consumes,"
	" secrets = secrets + excluded.secrets, taints = taints + excluded.taints;"
	"UPDATE settings SET expired = expired + (SELECT count(*) FROM doomed), horizon ="
	" max(horizon, (SELECT ifnull(max(time), 0) FROM events WHERE id IN doomed));"
	"DELETE FROM events WHERE id IN doomed;";

static const char remove_sessions[] =
	"DELETE FROM doomed;"
	"INSERT INTO doomed SELECT id FROM sessions s WHERE ended IS NOT NULL"
	" AND NOT EXISTS (SELECT 1 FROM events WHERE session = s.id);"
	"DELETE FROM edges WHERE reader IN doomed;"
	"DELETE FROM contacts WHERE session IN doomed;"
	"DELETE FROM doomed WHERE id IN (SELECT writer FROM labels);"
	"DELETE FROM sessions WHERE id IN doomed;"
	"DELETE FROM expired WHERE session IN doomed;"
	"DELETE FROM generations WHERE session IN doomed;"
	"DELETE FROM policies WHERE digest NOT IN (SELECT policy_digest FROM generations) AND digest NOT IN"
	" (SELECT ifnull(json_extract(details, '$.policy_digest'), '') FROM sessions);";

/* This reads all labels, so it is done only now and then. */
static int expire_sessions(struct pc_store *store, int64_t now, int64_t interval)
{
	PC_TRY(pc_db_run(store, "UPDATE settings SET tidied = ?1 WHERE abs(?1 - tidied) > ?2", "ii",
			 now, interval));
	return sqlite3_changes(store->db) ? pc_db_execute(store, remove_sessions) : 0;
}

int pc_store_expire(struct pc_store *store, int64_t limit, int64_t count)
{
	int64_t now = pc_clock_now(CLOCK_REALTIME), oldest = 0, bytes = 0;
	struct pc_store_settings limits;
	int64_t before;
	int removed;

	PC_TRY(pc_store_get_settings(store, &limits));
	PC_TRY(pc_db_number(store, &oldest, "SELECT min(time) FROM events", ""));
	PC_TRY(used_bytes(store, &bytes));
	before = limits.max_age ? now - (int64_t)limits.max_age * PC_SECOND : 0;
	if (oldest >= before && bytes <= limit)
		return 0;

	PC_TRY(pc_db_execute(store,
			     "CREATE TEMP TABLE IF NOT EXISTS doomed (id INTEGER PRIMARY KEY);"
			     "DELETE FROM doomed"));
	PC_TRY(oldest < before ? choose_by_age(store, before, count) :
				 choose_by_size(store, limit, count));
	PC_TRY(pc_db_execute(store, remove_doomed));
	removed = sqlite3_changes(store->db);
	PC_TRY(expire_sessions(store, now, bytes > limit && removed < count ? MINUTE : DAY));
	return removed;
}

int pc_store_statistics(struct pc_store *store, json_t **statistics)
{
	json_auto_t *rows = json_array();
	int64_t bytes = 0;

	PC_TRY(used_bytes(store, &bytes));
	PC_TRY(pc_db_rows(
		store, rows,
		"SELECT ? AS size, ifnull((SELECT max(id) FROM events), 0) - expired AS events,"
		" (SELECT count(*) FROM sessions) AS sessions, (SELECT count(*) FROM labels) AS labels,"
		" (SELECT min(time) FROM events) AS oldest FROM settings",
		"i", bytes));
	*statistics = json_incref(json_array_get(rows, 0));
	return 0;
}

int pc_store_count_expired(struct pc_store *store, uint64_t session, int64_t *count)
{
	return pc_db_number(store, count, "SELECT max(events) FROM expired WHERE session = ?", "i",
			    session);
}

int pc_store_horizon(struct pc_store *store, int64_t *time)
{
	return pc_db_number(store, time, "SELECT horizon FROM settings", "");
}

int pc_store_gaps(struct pc_store *store, json_t *rows)
{
	return pc_db_rows(store, rows, "SELECT reason FROM gaps", "");
}
