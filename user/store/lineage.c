// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/lineage.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "store/block.h"
#include "store/co_writers.h"
#include "store/database.h"

#define EVENT "SELECT session AS session_id, type, verdict, time AS at, fields FROM all_events "
#define FIRST_OF_EACH_PAIR                                                                        \
	"SELECT session AS session_id, type, verdict, min(time) AS at, count(*) AS count, fields" \
	" FROM all_events WHERE +type IN ('foreign', 'consume') AND "
#define COUNTS                                                                                         \
	" AND type <> 'taint' AND verdict <> 'deny' AND field(packed, 'reason_code') IS NOT 'ignored'" \
	" AND NOT " PC_DB_MISSED " "

static int add_edge(struct pc_store *store, const struct pc_event_row *event, int64_t id)
{
	const char *when = pc_packed_string(event->fields, "written");
	int64_t foreign = !strcmp(event->type, "foreign"), written = 0;

	if (pc_packed_has(event->fields, "many_writers"))
		PC_TRY(pc_db_note_summed_read(store, event, id));
	if (pc_packed_is(event->fields, "reason_code", "ignored"))
		return 0;
	if (when)
		pc_time_parse(when, &written);
	return pc_db_run(
		store,
		"INSERT INTO edges VALUES (?1, ?2, ?3, ?4, NOT ?5, ?5, iif(?5, ?6, NULL), ?7)"
		" ON CONFLICT DO UPDATE SET first = min(first, ?3), written = max(written, ?4),"
		" consumes = consumes + NOT ?5, foreigns = foreigns + ?5, exchanged = exchanged OR ?7,"
		" last_foreign_event = ifnull(excluded.last_foreign_event, last_foreign_event)",
		"iiiiiii", event->session, pc_packed_id(event->fields, "writer_id"), event->time,
		written, foreign, id, (int64_t)pc_packed_is(event->fields, "finding", "exchange"));
}

static int add_contact(struct pc_store *store, const struct pc_event_row *event)
{
	const char *host = pc_event_keys_of(event->fields).subject;

	if (!strcmp(event->verdict, "deny") || !host || pc_packed_has(event->fields, "inbound"))
		return 0;
	return pc_db_run(store,
			 "INSERT INTO contacts VALUES (?1, ?2, ?3, ?3, ?4) ON CONFLICT DO UPDATE"
			 " SET first = min(first, ?3), last = max(last, ?3), shared = shared OR ?4",
			 "itii", event->session, host, event->time,
			 (int64_t)pc_packed_has(event->fields, "shared"));
}

int pc_db_sum_up(struct pc_store *store, const struct pc_event_row *event, int64_t id)
{
	if (pc_event_is_taking(event))
		return add_edge(store, event, id);
	return pc_event_type_has(event->type, PC_IS_CONTACT) ? add_contact(store, event) : 0;
}

int pc_store_add_volumes(struct pc_store *store, const json_t *volumes)
{
	for (size_t i = 0; i < json_array_size(volumes); i++)
		PC_TRY(pc_db_run(store, "INSERT OR IGNORE INTO volumes VALUES (?, ?)", "tt",
				 pc_json_string(json_array_get(volumes, i), "name"),
				 pc_json_string(json_array_get(volumes, i), "path")));
	return 0;
}

int pc_store_volumes(struct pc_store *store, json_t *rows)
{
	return pc_db_rows(store, rows, "SELECT name, path FROM volumes", "");
}

int pc_store_is_npm_volume(struct pc_store *store, const char *name)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(
		store, &found,
		"SELECT 1 FROM policies, json_each(document, '$.volumes')"
		" WHERE json_extract(value, '$.layout') = 'npm' AND"
		" coalesce(json_extract(value, '$.name'), json_extract(value, '$.url')) = ?",
		"t", name));
	return (int)found;
}

/* Gives the result of pc_db_rows, and sets @row to its first row or NULL. */
#define FIRST_ROW(store, row, ...)                                   \
	({                                                           \
		json_auto_t *rows_ = json_array();                   \
		int status_ = pc_db_rows(store, rows_, __VA_ARGS__); \
		*(row) = json_incref(json_array_get(rows_, 0));      \
		status_;                                             \
	})

int pc_store_taint_of(struct pc_store *store, uint64_t session, json_t **event)
{
	return FIRST_ROW(store, event,
			 EVENT "WHERE session = ? AND type = 'taint' AND alert = 1"
			       " AND field(packed, 'audit') IS NULL",
			 "i", session);
}

int pc_store_last_foreign(struct pc_store *store, uint64_t session, json_t **event)
{
	return FIRST_ROW(store, event,
			 EVENT
			 "WHERE id = (SELECT max(last_foreign_event) FROM edges WHERE reader = ?)",
			 "i", session);
}

static int last_place_after(struct pc_store *store, uint64_t object, int64_t id, json_t **event)
{
	return FIRST_ROW(
		store, event,
		EVENT
		"WHERE object = ? AND id > ? AND subject IS NOT NULL ORDER BY id DESC LIMIT 1",
		"ii", object, id);
}

/*
 * It is mostly a link that has just been made, and a search takes longer the further back it goes.
 */
int pc_store_last_place(struct pc_store *store, uint64_t object, json_t **event)
{
	const int64_t recent = 1 << 17;
	int64_t newest = 0;

	PC_TRY(pc_store_get_cursor(store, &newest));
	if (newest > recent)
		PC_TRY(last_place_after(store, object, newest - recent, event));
	return *event ? 0 : last_place_after(store, object, 0, event);
}

int pc_store_is_new_exchange(struct pc_store *store, uint64_t reader, uint64_t writer,
			     int64_t written)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(
		store, &found,
		"SELECT 1 FROM edges WHERE reader = ?2 AND writer = ?1 AND first < ?3"
		" AND NOT EXISTS (SELECT 1 FROM edges WHERE reader = ?1 AND writer = ?2 AND exchanged)",
		"iii", reader, writer, written));
	return (int)found;
}

int pc_store_sources(struct pc_store *store, uint64_t session, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT name AS writer, writer AS writer_id, foreigns AS \"foreign\", consumes AS consumed"
		" FROM edges LEFT JOIN sessions ON id = edges.writer WHERE reader = ?"
		" ORDER BY foreigns DESC, consumes DESC, first LIMIT 100",
		"i", session);
}

int pc_store_writers_of(struct pc_store *store, uint64_t session, int64_t time, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT writer AS id, sum(count) AS count, min(max(written), ?2) AS at FROM ("
		"SELECT writer, foreigns + consumes AS count, written FROM edges WHERE reader = ?1 AND first <= ?2"
		" UNION ALL SELECT w.writer, 1, w.written FROM " PC_DB_SUMMED_BY_READER
		" AND r.reader = ?1 AND r.time <= ?2 AND NOT r.ignored) GROUP BY writer",
		"ii", session, time);
}

int pc_store_readers_of(struct pc_store *store, uint64_t session, int64_t time, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT reader AS id, sum(count) AS count, max(min(first), ?2) AS at FROM ("
		"SELECT reader, foreigns + consumes AS count, first FROM edges WHERE writer = ?1 AND written >= ?2"
		" UNION ALL SELECT r.reader, 1, r.time FROM " PC_DB_SUMMED_BY_WRITER
		" AND w.writer = ?1 AND w.written >= ?2 AND NOT r.ignored) GROUP BY reader",
		"ii", session, time);
}

int pc_store_taken_before(struct pc_store *store, uint64_t reader, uint64_t writer, int64_t time,
			  json_t **event)
{
	return FIRST_ROW(store, event,
			 EVENT "WHERE writer = ?2 AND session = ?1 AND time <= ?3 " COUNTS
			       "ORDER BY field(packed, 'written') DESC LIMIT 1",
			 "iii", reader, writer, time);
}

int pc_store_taken_after(struct pc_store *store, uint64_t reader, uint64_t writer, int64_t time,
			 json_t **event)
{
	return FIRST_ROW(store, event,
			 EVENT "WHERE writer = ?2 AND session = ?1 " COUNTS
			       "AND field(packed, 'written') >= ?3 ORDER BY id LIMIT 1",
			 "iit", reader, writer, pc_time_format(time).text);
}

#define IGNORED " AND type = 'consume' AND field(packed, 'reason_code') = 'ignored' "

int pc_store_ignored_takings(struct pc_store *store, uint64_t session, int64_t time, bool later,
			     json_t *rows)
{
	if (later)
		return pc_db_rows(
			store, rows,
			"SELECT session AS id, type, verdict, min(time) AS at, count(*) AS count, fields"
			" FROM all_events WHERE writer = ?" IGNORED
			"AND field(packed, 'written') >= ? GROUP BY session",
			"it", session, pc_time_format(time).text);
	return pc_db_rows(
		store, rows,
		"SELECT writer AS id, type, verdict, time AS at, count(*) AS count, fields,"
		" max(field(packed, 'written')) AS newest FROM all_events"
		" WHERE session = ? AND time <= ? AND writer IS NOT NULL" IGNORED "GROUP BY writer",
		"ii", session, time);
}

int pc_store_passed(struct pc_store *store, const struct pc_passage *p, int64_t limit, json_t *rows)
{
	return pc_db_rows(store, rows,
			  "SELECT id AS number, object AS object_id, field(packed, 'op') AS op,"
			  " field(packed, 'volume') AS volume, subject AS path,"
			  " field(packed, 'directory') AS directory,"
			  " field(packed, 'path_truncated') AS path_truncated"
			  " FROM all_events WHERE writer = ?1 AND session = ?2"
			  " AND type <> 'taint' AND verdict <> 'deny' AND NOT " PC_DB_MISSED
			  " AND (field(packed, 'reason_code') IS 'ignored') = ?5 AND time <= ?4"
			  " AND ifnull(field(packed, 'written') >= ?3, 1) ORDER BY id LIMIT ?6",
			  "iitiii", p->writer, p->reader, pc_time_format(p->written_since).text,
			  p->taken_until, (int64_t)p->ignored, limit);
}

int pc_store_event_numbered(struct pc_store *store, int64_t number, json_t **event)
{
	return FIRST_ROW(store, event, EVENT "WHERE id = ?", "i", number);
}

int pc_store_has_other_writer(struct pc_store *store, const struct pc_passage *p, const json_t *row,
			      bool or_itself)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(
		store, &found,
		"SELECT 1 FROM all_events WHERE subject = ?3"
		" AND session = ?2 AND ifnull(object, 0) = ?5 AND field(packed, 'volume') = ?4"
		" AND verdict <> 'deny' AND NOT " PC_DB_MISSED " AND iif(type = 'file',"
		"  ?6 AND field(packed, 'op') = 'write', writer <> ?1) LIMIT 1",
		"iittii", p->writer, p->reader, pc_json_string(row, "path"),
		pc_json_string(row, "volume"), pc_json_id(row, "object_id"), (int64_t)or_itself));
	return (int)found;
}

int pc_store_unexpected_names(struct pc_store *store, uint64_t session, int64_t time, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT DISTINCT field(packed, 'volume') AS volume, subject AS path"
		" FROM all_events WHERE session = ? AND alert = 1 AND type = 'file'"
		" AND time >= ? AND field(packed, 'finding') = 'unexpected_name' LIMIT 10000",
		"ii", session, time);
}

int pc_store_misses(struct pc_store *store, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT DISTINCT v.path || '/' || subject AS path, writer AS writer_id FROM all_events"
		" CROSS JOIN volumes v ON v.name = field(packed, 'volume') WHERE " PC_DB_MISSED,
		"");
}

int pc_store_newest_labels(struct pc_store *store, const char *writers, json_t *rows)
{
	return pc_db_rows(store, rows,
			  "SELECT writer AS id, max(version) AS version FROM labels"
			  " WHERE writer IN (SELECT value FROM json_each(?)) GROUP BY writer",
			  "t", writers);
}

#define SHARERS(shared_contacts)                                                               \
	"SELECT other.session AS id, own.host AS host, max(other.first, iif(?3, ?2, 0)) AS at" \
	" FROM contacts own CROSS JOIN contacts other ON other.host = own.host"                \
	" WHERE own.session = ?1 AND other.session <> ?1 AND (own.shared OR other.shared)"     \
	" AND EXISTS (SELECT 1 FROM " shared_contacts " AND host = own.host)"                  \
	" AND iif(?3, (own.last >= ?2 OR (SELECT ended IS NULL FROM sessions WHERE id = ?1))"  \
	"  AND other.last > max(own.first, ?2),"                                               \
	"  own.first <= ?2 AND other.first < min(own.last, ?2))"                               \
	" ORDER BY iif(?3, other.first, -other.first) LIMIT ?4"

int pc_store_sharers(struct pc_store *store, uint64_t session, int64_t time, bool later,
		     int64_t limit, json_t *rows)
{
	return pc_db_rows(store, rows,
			  store->remote ?
				  SHARERS("contacts WHERE shared = 1") :
				  SHARERS("contacts INDEXED BY contacts_shared WHERE shared"),
			  "iiii", session, time, (int64_t)later, limit);
}

int pc_store_changes_at(struct pc_store *store, const char *path, int64_t limit, json_t *rows)
{
	return pc_db_rows(store, rows,
			  EVENT "WHERE subject = ? AND type = 'file' AND verdict <> 'deny'"
				" ORDER BY time DESC LIMIT ?",
			  "ti", path, limit);
}

int pc_store_changes_of(struct pc_store *store, uint64_t object, int64_t limit, json_t *rows)
{
	return pc_db_rows(store, rows,
			  EVENT "WHERE object = ? AND type = 'file' AND verdict <> 'deny'"
				" ORDER BY id DESC LIMIT ?",
			  "ii", object, limit);
}

int pc_store_first_writes_below(struct pc_store *store, const char *volume, const char *path,
				int64_t limit, json_t *rows)
{
	return pc_db_rows(store, rows,
			  EVENT "WHERE below = ?2 AND subject <> ?2 AND type = 'file'"
				" AND verdict <> 'deny' AND field(packed, 'volume') = ?1"
				" AND field(packed, 'op') NOT IN ('attr', 'unlink')"
				" ORDER BY time LIMIT ?3",
			  "tti", volume, path, limit);
}

int pc_store_paths_in(struct pc_store *store, const char *volume, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT DISTINCT subject AS path,"
		" json_patch('{}', json_object('path_hex', field(packed, 'path_hex'))) AS fields"
		" FROM all_events WHERE +type IN ('file', 'foreign', 'consume') AND subject IS NOT NULL"
		" AND field(packed, 'volume') = ?",
		"t", volume);
}

int pc_store_takings_at(struct pc_store *store, const char *volume, const char *path, json_t *rows)
{
	return pc_db_rows(store, rows,
			  FIRST_OF_EACH_PAIR "subject = ?2 AND field(packed, 'volume') = ?1"
					     " GROUP BY session, writer, verdict, " PC_DB_MISSED,
			  "tt", volume, path);
}

int pc_store_takings_of(struct pc_store *store, uint64_t object, json_t *rows)
{
	return pc_db_rows(store, rows,
			  FIRST_OF_EACH_PAIR
			  "object = ? GROUP BY session, writer, verdict, " PC_DB_MISSED,
			  "i", object);
}

int pc_store_listings(struct pc_store *store, const char *volume, const char *directory,
		      uint64_t writer, int64_t since, int64_t until, bool only_deep, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		FIRST_OF_EACH_PAIR
		"subject = ?2 AND field(packed, 'volume') = ?1"
		" AND writer = ?3 AND time BETWEEN ?4 AND ?5 AND (NOT ?6 OR field(packed, 'deep'))"
		" AND field(packed, 'op') = 'list' GROUP BY session, verdict, " PC_DB_MISSED,
		"ttiiii", volume, directory, writer, since, until, (int64_t)only_deep);
}

int pc_store_quarantined_since(struct pc_store *store, const char *volume, const char *path,
			       int64_t *time)
{
	return pc_db_number(
		store, time,
		"SELECT iif(field(packed, 'action') = 'quarantine' AND field(packed, 'reason') = '', time, 0) FROM all_events"
		" WHERE subject = ? AND type = 'control' AND field(packed, 'volume') = ?"
		" AND field(packed, 'action') <> 'accept' ORDER BY time DESC LIMIT 1",
		"tt", path, volume);
}

int pc_store_alerts_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			  json_t *rows)
{
	return pc_db_rows(
		store, rows,
		EVENT
		"WHERE session = ? AND alert = 1 AND time >= ?"
		" AND +type IN ('connect', 'dns', 'file', 'request', 'secret', 'server_name') LIMIT ?",
		"iii", session, time, limit);
}

int pc_store_hosts_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			 json_t *rows)
{
	return pc_db_rows(store, rows,
			  "SELECT host FROM contacts WHERE session = ? AND last >= ?"
			  " ORDER BY first LIMIT ?",
			  "iii", session, time, limit);
}

int pc_store_changes_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			   json_t *rows)
{
	return pc_db_rows(store, rows,
			  EVENT
			  "WHERE session = ? AND time >= ? AND type = 'file' AND verdict <> 'deny'"
			  " ORDER BY time LIMIT ?",
			  "iii", session, time, limit);
}

int pc_store_commands_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			    json_t *rows)
{
	return pc_db_rows(store, rows,
			  EVENT
			  "WHERE session = ? AND time >= ? AND type = 'exec' ORDER BY time LIMIT ?",
			  "iii", session, time, limit);
}

int pc_store_uploads_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			   json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT host, first, CAST(ifnull(sent, 0) AS INTEGER) AS sent FROM contacts LEFT JOIN"
		" (SELECT subject, total(max(field(packed, 'sent'), 0)) AS sent"
		"  FROM all_events WHERE session = ?1 AND time >= ?2 AND type = 'flow'"
		"  AND field(packed, 'inbound') IS NULL GROUP BY subject) ON subject = host"
		" WHERE session = ?1 AND last >= ?2 ORDER BY 3 DESC, first LIMIT ?3",
		"iii", session, time, limit);
}

/* A patch leaves out the keys whose values are null. */
int pc_store_paths_written_since(struct pc_store *store, uint64_t session, int64_t time,
				 int64_t limit, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT subject AS path, field(packed, 'volume') AS volume, min(time) AS at,"
		" json_patch('{}', json_object('path_hex', field(packed, 'path_hex'),"
		"  'op', field(packed, 'op'), 'directory', field(packed, 'directory'),"
		"  'path_truncated', field(packed, 'path_truncated'))) AS fields"
		" FROM all_events WHERE session = ? AND time >= ? AND type = 'file'"
		" AND verdict <> 'deny' AND field(packed, 'op') NOT IN ('attr', 'unlink', 'rmdir')"
		" GROUP BY 1, 2 ORDER BY at LIMIT ?",
		"iii", session, time, limit);
}

int pc_store_predates_labels(struct pc_store *store, uint64_t session)
{
	int64_t older = 0;

	PC_TRY(pc_db_number(
		store, &older,
		"SELECT count(*) AND NOT count(object) FROM"
		" (SELECT object FROM all_events WHERE session = ? AND type = 'file' LIMIT 1000)",
		"i", session));
	return older != 0;
}

int pc_store_losses(struct pc_store *store, uint64_t session, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT field(packed, 'reason') AS reason,"
		" CAST(total(field(packed, 'count')) AS INTEGER) AS count FROM all_events WHERE session = ? AND type = 'lost' AND alert = 1 GROUP BY 1",
		"i", session);
}

int pc_store_losers(struct pc_store *store, const char *volumes, int64_t time, int64_t limit,
		    json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT DISTINCT session AS id FROM all_events"
		" CROSS JOIN sessions s ON s.id = session"
		" WHERE type = 'lost' AND alert = 1 AND time >= ?2 AND EXISTS (SELECT 1 FROM json_each(details, '$.roots') r"
		"  JOIN json_each(?1) v ON v.value = json_extract(r.value, '$.volume')) LIMIT ?3",
		"tii", volumes, time, limit);
}
