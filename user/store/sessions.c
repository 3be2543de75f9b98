// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/sessions.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "store/database.h"

#define SELECT "SELECT id, name, node, started, ended, ifnull(status, -1), details FROM sessions "

const char *const pc_kind_names[] = { "run", "job", "cgroup", "container", "pod", NULL };

enum pc_kind pc_session_row_kind(const struct pc_session_row *row)
{
	int kind = pc_text_choice(pc_json_string(row->details, "kind"), pc_kind_names);

	return kind < 0 ? PC_KIND_RUN : kind;
}

void pc_session_row_clear(struct pc_session_row *row)
{
	free(row->name);
	free(row->node);
	json_decref(row->details);
	*row = (struct pc_session_row){ 0 };
}

void pc_session_rows_clear(pc_session_rows *rows)
{
	pc_vec_each(row, rows)
		pc_session_row_clear(row);
	free(rows->items);
}

int pc_store_add_session(struct pc_store *store, const struct pc_session_row *row)
{
	__free char *details = pc_json_dump(row->details);
	const json_t *tags = json_object_get(row->details, "labels");
	__free char *text = json_object_size(tags) ? pc_json_dump(tags) : NULL;

	return pc_db_run(store, "INSERT INTO sessions VALUES (?, ?, ?, ?, NULL, NULL, ?, ?)",
			 "ittitt", row->id, row->name, row->node, row->started, details, text);
}

int pc_store_end_session(struct pc_store *store, const struct pc_session_row *row)
{
	return pc_db_run(store,
			 "UPDATE sessions SET ended = ?, status = nullif(?, -1) WHERE id = ?",
			 "iii", row->ended, (int64_t)row->status, row->id);
}

int pc_store_remove_session(struct pc_store *store, uint64_t id)
{
	return pc_db_run(store, "DELETE FROM sessions WHERE id = ?", "i", id);
}

int pc_store_amend_session(struct pc_store *store, uint64_t id, json_t *details)
{
	__session_row struct pc_session_row row = { 0 };
	__free char *text = NULL;

	PC_TRY(pc_store_get_session(store, id, &row));
	json_object_update(row.details, details);
	text = pc_json_dump(row.details);
	return pc_db_run(store, "UPDATE sessions SET details = ? WHERE id = ?", "ti", text, id);
}

int pc_store_add_generation(struct pc_store *store, uint64_t id, uint16_t number,
			    const json_t *details)
{
	__free char *roots = pc_json_dump(json_object_get(details, "roots"));

	PC_TRY(pc_db_run(
		store,
		"INSERT OR IGNORE INTO generations SELECT id, 0, json_extract(details, '$.policy_digest'),"
		" json_extract(details, '$.roots') FROM sessions WHERE id = ?",
		"i", id));
	return pc_db_run(store, "REPLACE INTO generations VALUES (?, ?, ?, ?)", "iitt", id,
			 (int64_t)number, pc_json_string(details, "policy_digest"), roots);
}

int pc_store_get_generation(struct pc_store *store, uint64_t id, uint16_t number, json_t *details)
{
	json_auto_t *rows = json_array();

	PC_TRY(pc_db_rows(store, rows,
			  "SELECT policy_digest, json_object('roots', json(roots)) AS fields"
			  " FROM generations WHERE session = ? AND number = ?",
			  "ii", id, (int64_t)number));
	json_object_update(details, json_array_get(rows, 0));
	return 0;
}

int pc_store_roots_of(struct pc_store *store, uint64_t id, json_t *roots)
{
	return pc_db_rows(
		store, roots,
		"SELECT value AS fields FROM (SELECT 1e9 AS number, json_extract(details, '$.roots') AS roots"
		" FROM sessions WHERE id = ?1 UNION ALL SELECT number, roots FROM generations WHERE session = ?1),"
		" json_each(roots) ORDER BY number DESC",
		"i", id);
}

/* Returns 1 with a row, or 0 at the end. */
static int next_row(struct pc_store *store, sqlite3_stmt *query, struct pc_session_row *row)
{
	int result = pc_db_step(store, query);

	if (result > 0)
		*row = (struct pc_session_row){
			.id = sqlite3_column_int64(query, 0),
			.name = pc_strdup(pc_db_text(query, 1)),
			.node = pc_strdup(pc_db_text(query, 2)),
			.started = sqlite3_column_int64(query, 3),
			.ended = sqlite3_column_int64(query, 4),
			.status = sqlite3_column_int(query, 5),
			.details = json_loads(pc_db_text(query, 6), JSON_ALLOW_NUL, NULL),
		};
	return result;
}

int pc_store_list_sessions(struct pc_store *store, bool ended_too, pc_session_rows *rows)
{
	__statement sqlite3_stmt *query = NULL;
	struct pc_session_row row;
	int result;

	PC_TRY(pc_db_prepare(store, &query,
			     ended_too ? SELECT "ORDER BY started, rowid" :
					 SELECT "WHERE ended IS NULL ORDER BY rowid",
			     ""));
	while ((result = next_row(store, query, &row)) > 0)
		pc_vec_push(rows, row);
	return result;
}

int pc_store_list_live(struct pc_store *store, bool only_with_files, pc_store_ids *ids)
{
	__statement sqlite3_stmt *query = NULL;
	int result;

	PC_TRY(pc_db_prepare(
		store, &query,
		"SELECT id FROM sessions WHERE ended IS NULL AND (NOT ? OR instr(details,"
		" '\"file_backend\":\"')) ORDER BY rowid",
		"i", (int64_t)only_with_files));
	while ((result = pc_db_step(store, query)) > 0)
		pc_vec_push(ids, (uint64_t)sqlite3_column_int64(query, 0));
	return result;
}

static int only_row(struct pc_store *store, sqlite3_stmt *query, struct pc_session_row *row)
{
	int result = next_row(store, query, row);

	PC_TRY(result);
	return result ? 0 :
			pc_fail(ENOENT,
				"there is no such session; 'portcullis ps --all%s' lists them",
				store->remote ? " --fleet" : "");
}

int pc_store_get_session(struct pc_store *store, uint64_t id, struct pc_session_row *row)
{
	__statement sqlite3_stmt *query = NULL;

	PC_TRY(pc_db_prepare(store, &query, SELECT "WHERE id = ?", "i", id));
	return only_row(store, query, row);
}

int pc_store_find_session(struct pc_store *store, const char *name_or_id,
			  struct pc_session_row *row)
{
	__statement sqlite3_stmt *query = NULL;
	int result;

	if (pc_text_is_id(name_or_id) &&
	    !pc_store_get_session(store, strtoull(name_or_id, NULL, 16), row))
		return 0;
	/* The clock can step, so this host's own sessions go by their order in the store. */
	PC_TRY(pc_db_prepare(store, &query,
			     store->is_scratch ?
				     SELECT "WHERE name = ? ORDER BY started DESC LIMIT 1" :
				     SELECT "WHERE name = ? ORDER BY rowid DESC LIMIT 1",
			     "t", name_or_id));
	result = only_row(store, query, row);
	return result ? pc_context(result, "%.255s", name_or_id) : 0;
}

int pc_store_find_writer(struct pc_store *store, const char *name_or_id, struct pc_session_row *row)
{
	int64_t count = 0;

	PC_TRY(pc_store_find_session(store, name_or_id, row));
	PC_TRY(pc_db_number(store, &count, "SELECT count(*) FROM sessions WHERE name = ?", "t",
			    name_or_id));
	if (count > 1)
		pc_say("warning: %" PRId64
		       " sessions are named %s, and this takes the newest, %016" PRIx64
		       "; 'portcullis ps --all' has the ids of the others",
		       count, name_or_id, row->id);
	return 0;
}

int pc_store_name_width(struct pc_store *store, uint64_t session, int *width)
{
	int64_t found = 0;

	PC_TRY(session ?
		       pc_db_number(store, &found, "SELECT length(name) FROM sessions WHERE id = ?",
				    "i", session) :
		       pc_db_number(store, &found, "SELECT max(length(name)) FROM sessions", ""));
	*width = (int)found;
	return 0;
}
