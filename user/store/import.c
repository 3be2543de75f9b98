// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/import.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "policy/files.h"
#include "policy/pattern.h"
#include "store/block_index.h"
#include "store/blocks.h"
#include "store/lineage.h"
#include "store/sessions.h"

int pc_store_open_scratch(struct pc_store **store)
{
	__store struct pc_store *s = pc_alloc(sizeof(*s));

	s->path = pc_strdup("the temporary store (in SQLITE_TMPDIR or TMPDIR)");
	s->is_scratch = true;
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
	if (sqlite3_open_v2("", &s->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
		return pc_db_fail(s);
	PC_TRY(pc_db_add_event_table(s));
	PC_TRY(pc_db_migrate(s));
	PC_TRY(pc_db_execute(
		s, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768;"
		   "CREATE TABLE seen (session, seq, PRIMARY KEY (session, seq)) WITHOUT ROWID"));
	*store = pc_take(s);
	return 0;
}

/* The entry of a recorded policy for the volume that a session knew as @name. */
static const json_t *settings_of(const json_t *stated, const json_t *volumes, size_t at,
				 const char *name)
{
	json_t *volume;
	size_t i;

	json_array_foreach(stated, i, volume) {
		const char *pattern = pc_policy_persistent_volumes(pc_json_string(volume, "path"));

		if (pc_json_is(volume, pc_json_has(volume, "name") ? "name" : "path", name) ||
		    (pattern && !pc_json_has(volume, "name") && pc_pattern_matches(pattern, name)))
			return volume;
	}
	/* Its path has had its links resolved, but the order is the policy's. */
	return json_array_size(stated) == json_array_size(volumes) ? json_array_get(stated, at) :
								     NULL;
}

/* A volume's path on one node says nothing of another's, so the roots go by name alone. */
void pc_store_find_roots(const json_t *fields, json_t *roots, json_t *places)
{
	const json_t *stated = json_object_get(json_object_get(fields, "policy"), "volumes");
	const json_t *volumes = json_object_get(fields, "volumes") ?: stated;
	json_t *volume;
	size_t i;

	json_array_foreach(volumes, i, volume) {
		const char *path = pc_json_string(volume, "path");
		const char *name =
			*pc_json_string(volume, "name") ? pc_json_string(volume, "name") : path;

		json_array_append_new(
			roots, json_pack("{s:s,s:O*}", "volume", name, "expect",
					 json_object_get(settings_of(stated, volumes, i, name),
							 "expect")));
		json_array_append_new(places, json_pack("{s:s,s:s}", "name", name, "path", path));
	}
}

static int add_roots(struct pc_store *store, const json_t *fields, json_t *roots)
{
	json_auto_t *places = json_array();

	pc_store_find_roots(fields, roots, places);
	return pc_store_add_volumes(store, places);
}

/* The row goes on describing the session's start, but the new policy's roots come first in it. */
static int reload_session(struct pc_store *store, uint64_t session, const json_t *fields)
{
	json_auto_t *details = json_pack("{s:[]}", "roots"), *older = json_array();
	json_t *roots = json_object_get(details, "roots"), *root;
	size_t i;

	PC_TRY(add_roots(store, fields, roots));
	PC_TRY(pc_store_roots_of(store, session, older));
	json_array_foreach(older, i, root)
		if (!pc_json_contains(roots, root))
			json_array_append(roots, root);
	return pc_store_amend_session(store, session, details);
}

static int start_session(struct pc_store *store, const struct pc_event_row *event,
			 const json_t *fields, int file)
{
	json_auto_t *details = json_deep_copy(fields), *roots = json_array();
	__free char *text = NULL, *policy = NULL;

	PC_TRY(add_roots(store, fields, roots));
	json_object_update_new(details, json_pack("{s:O,s:i}", "roots", roots, "file", file));
	json_object_del(details, "policy");
	text = pc_json_dump(details);
	if (json_is_object(json_object_get(fields, "policy"))) {
		policy = pc_json_dump(json_object_get(fields, "policy"));
		PC_TRY(pc_store_add_policy(store, pc_json_string(fields, "policy_digest"), policy));
	}
	return pc_db_run(store, "UPDATE sessions SET started = ?, details = ? WHERE id = ?", "iti",
			 event->time, text, event->session);
}

static int check_repeat(struct pc_store *store, const struct pc_event_row *event)
{
	json_auto_t *rows = json_array(), *fields = pc_packed_to_json(event->fields);

	PC_TRY(pc_db_rows(
		store, rows,
		"SELECT fields FROM all_events WHERE session = ? AND seq = ? AND time = ? AND type = ?"
		" AND verdict = ? AND alert = ?",
		"iiitti", event->session, event->seq, event->time, event->type, event->verdict,
		(int64_t)event->alert));
	if (!json_equal(json_array_get(rows, 0), fields))
		return pc_fail(EEXIST, "another event has the same 'session_id' and 'seq'");
	return 0;
}

/* Each event carries its session's labels, so they are known even if its start is in no file. */
static int add_session(struct pc_store *store, const struct pc_event_row *event, int file)
{
	json_auto_t *fields = NULL, *details = NULL;

	PC_TRY(pc_db_run(store,
			 "INSERT OR IGNORE INTO sessions (id, name, node, started, details)"
			 " VALUES (?, ?, ?, ?, json_object('file', ?))",
			 "ittii", event->session, event->session_name, event->node, event->time,
			 (int64_t)file));
	if (!sqlite3_changes(store->db))
		return 0;
	fields = pc_packed_to_json(event->fields);
	details = json_pack("{s:O*}", "labels", json_object_get(fields, "labels"));
	return json_object_size(details) ? pc_store_amend_session(store, event->session, details) :
					   0;
}

static int add_volume(struct pc_store *store, const char *name)
{
	if (!name || (store->imported.volume && !strcmp(name, store->imported.volume)))
		return 0;
	free(store->imported.volume);
	store->imported.volume = pc_strdup(name);
	return pc_db_run(
		store,
		"INSERT INTO volumes SELECT ?1, ?1 WHERE NOT EXISTS (SELECT 1 FROM volumes WHERE name = ?1)",
		"t", name);
}

static int apply_to_session(struct pc_store *store, const struct pc_event_row *event, int file)
{
	bool starts = !strcmp(event->type, "session_start"),
	     reloads = !strcmp(event->type, "policy");
	json_auto_t *fields = starts || reloads ? pc_packed_to_json(event->fields) : NULL;

	if (fields)
		return starts ? start_session(store, event, fields, file) :
				reload_session(store, event->session, fields);
	if (strcmp(event->type, "session_end") != 0)
		return add_volume(store, pc_packed_string(event->fields, "volume"));
	return pc_db_run(store,
			 "UPDATE sessions SET ended = ?, status = nullif(?, -1) WHERE id = ?",
			 "iii", event->time,
			 pc_packed_has(event->fields, "exit_status") ?
				 pc_packed_number(event->fields, "exit_status") :
				 -1,
			 event->session);
}

int pc_store_import_event(struct pc_store *store, const struct pc_event_row *event, int file)
{
	PC_TRY(pc_db_run(store, "INSERT OR IGNORE INTO seen VALUES (?, ?)", "ii", event->session,
			 event->seq));
	if (!sqlite3_changes(store->db))
		return check_repeat(store, event);
	if (event->session != store->imported.session)
		PC_TRY(add_session(store, event, file));
	store->imported.session = event->session;
	PC_TRY(apply_to_session(store, event, file));
	return pc_store_add_event(store, event);
}

int pc_store_import_gap(struct pc_store *store, const char *reason)
{
	return pc_db_run(store, "INSERT OR IGNORE INTO gaps VALUES (?)", "t", reason);
}

int pc_store_import_end(struct pc_store *store)
{
	PC_TRY(pc_blocks_flush(store));
	PC_TRY(pc_block_index_catch_up(store, PC_NO_BLOCK));
	return pc_db_execute(
		store,
		"INSERT INTO expired (session, events) SELECT session, max(seq) - count(*) - CAST("
		"  (SELECT total(field(packed, 'count')) FROM all_events e WHERE e.session = seen.session"
		"   AND type = 'lost' AND alert = 1) AS INTEGER) AS missing FROM seen GROUP BY session HAVING missing > 0;"
		"DROP TABLE seen");
}

/* Of a file, those who wrote it since it was last made or replaced; of a directory, its names. */
#define WRITES                                                                                 \
	"SELECT e.session AS writer_id, s.name AS writer, max(e.time) AS at FROM all_events e" \
	" CROSS JOIN sessions s ON s.id = e.session CROSS JOIN sessions r ON r.id = ?1"        \
	" WHERE e.type = 'file' AND e.verdict <> 'deny' AND e.time <= ?2"                      \
	" AND field(e.packed, 'volume') = ?3 AND (s.node <> r.node"                            \
	"  OR json_extract(s.details, '$.file') <> json_extract(r.details, '$.file'))"
#define OP "field(e.packed, 'op')"
#define REPLACED                                                                                           \
	"(SELECT ifnull(max(time), 0) FROM all_events WHERE subject = ?4 AND type = 'file' AND time <= ?2" \
	" AND verdict <> 'deny' AND field(packed, 'volume') = ?3"                                          \
	" AND field(packed, 'op') IN ('create', 'rename', 'link', 'symlink', 'unlink'))"
#define NAMES                                                                                   \
	" AND e.subject > ?4 AND NOT instr(substr(e.subject, length(?4) + 1), '/')"             \
	" AND " OP " IN ('create', 'mkdir', 'rename', 'link', 'symlink')"                       \
	" AND NOT EXISTS (SELECT 1 FROM all_events WHERE subject = e.subject AND type = 'file'" \
	"  AND time > e.time AND time <= ?2 AND field(packed, 'volume') = ?3"                   \
	"  AND field(packed, 'op') IN ('unlink', 'rmdir')) GROUP BY e.session"

static int find_writers(struct pc_store *store, const json_t *read, json_t *writers)
{
	const char *volume = pc_json_string(read, "volume"), *path = pc_json_string(read, "path");
	__free char *prefix = strcmp(path, ".") ? pc_format("%s/", path) : pc_strdup("");

	if (strcmp(pc_json_string(read, "op"), "list") != 0)
		return pc_db_rows(store, writers,
				  WRITES " AND e.subject = ?4 AND " OP " NOT IN ('attr', 'unlink')"
					 " AND e.time >= " REPLACED " GROUP BY e.session",
				  "iitt", pc_json_id(read, "reader_id"), pc_json_number(read, "at"),
				  volume, path);
	return pc_db_rows(store, writers, *prefix ? WRITES " AND e.below = ?5" NAMES : WRITES NAMES,
			  "iittt", pc_json_id(read, "reader_id"), pc_json_number(read, "at"),
			  volume, prefix, path);
}

typedef PC_VEC(int64_t) event_ids;

/* The read is stored again for each writer, in place of itself. */
static int infer_for(struct pc_store *store, json_t *read, event_ids *replaced)
{
	json_auto_t *writers = json_array(),
		    *fields = json_loads(pc_json_string(read, "own"), JSON_ALLOW_NUL, NULL);
	const char *type = pc_json_string(read, "type");
	struct pc_event_row event = {
		pc_json_id(read, "reader_id"),	 pc_json_number(read, "seq"),
		pc_json_number(read, "at"),	 type,
		pc_json_string(read, "verdict"), pc_json_number(read, "alert"),
	};
	json_t *writer;
	size_t i;

	PC_TRY(find_writers(store, read, writers));
	json_array_foreach(writers, i, writer) {
		json_object_update_new(fields,
				       pc_event_writer_fields(pc_json_id(writer, "writer_id"),
							      json_object_get(writer, "writer"),
							      pc_json_number(writer, "at"), true));
		PC_TRY(pc_store_add_json_event(store, &event, fields));
	}
	if (!json_array_size(writers))
		return 0;
	pc_vec_push(replaced, pc_json_number(read, "number"));
	if (pc_json_is(fields, "reason_code", "ignored"))
		return 0;
	return pc_db_run(store,
			 "UPDATE edges SET foreigns = foreigns - ?2, consumes = consumes - NOT ?2"
			 " WHERE reader = ?1 AND writer = 0",
			 "ii", event.session, (int64_t)!strcmp(type, "foreign"));
}

static int infer_all(struct pc_store *store, const char *type)
{
	__vec event_ids replaced = { 0 };
	json_auto_t *reads = json_array();
	int64_t after = 0;
	json_t *read;
	size_t i;

	do {
		json_array_clear(reads);
		replaced.len = 0;
		PC_TRY(pc_db_rows(
			store, reads,
			"SELECT id AS number, session AS reader_id, seq, time AS at, type, verdict, alert,"
			" fields AS own, fields FROM all_events WHERE id > ? AND type = ?"
			" AND writer IS NULL AND verdict <> 'deny' AND NOT " PC_DB_MISSED
			" ORDER BY id LIMIT 1000",
			"it", after, type));
		json_array_foreach(reads, i, read) {
			after = pc_json_number(read, "number");
			PC_TRY(infer_for(store, read, &replaced));
		}
		PC_TRY(pc_db_remove_events(store, replaced.items, replaced.len));
	} while (json_array_size(reads));
	return pc_db_execute(store, "DELETE FROM edges WHERE foreigns + consumes <= 0");
}

int pc_store_infer_writers(struct pc_store *store)
{
	PC_TRY(pc_store_begin(store, true));
	return pc_store_end(store, infer_all(store, "foreign") ?: infer_all(store, "consume"));
}
