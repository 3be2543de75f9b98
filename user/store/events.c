// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/events.h"

#include "base/text.h"
#include "store/database.h"

static const char *subject_of(const json_t *fields)
{
	return json_string_value(json_object_get(fields, "path"))	  ?:
		       json_string_value(json_object_get(fields, "name")) ?:
		       json_string_value(json_object_get(fields, "addr"));
}

int pc_store_add_event(struct pc_store *store, const struct pc_event_row *event,
		       const json_t *fields)
{
	__free char *text = pc_json_dump(fields);
	const char *subject = subject_of(fields);

	PC_TRY(pc_db_run(
		store,
		"INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, 0))",
		"iiittittii", event->session, event->seq, event->time, event->type, event->verdict,
		(int64_t)event->alert, text, subject, pc_json_id(fields, "object"),
		pc_json_id(fields, "writer_id")));
	return pc_db_sum_up(store, event, fields, subject);
}

int pc_store_get_cursor(struct pc_store *store, int64_t *cursor)
{
	return pc_db_number(store, cursor, "SELECT max(id) FROM events", "");
}

/* Only constants go into the text. A unary plus keeps SQLite from choosing that column's index. */
static char *query_sql(const struct pc_event_query *q)
{
	static const char *const orders[] = {
		[PC_BY_TIME] = "time",
		[PC_BY_SEQ] = "seq",
		[PC_BY_ARRIVAL] = "id",
	};
	const char *order = orders[q->order];
	const char *by_id = q->order == PC_BY_ARRIVAL ? "" : "+", *by_others = *by_id ? "" : "+";
	__free char *session = pc_format(" AND %ssession = ?3", by_others);
	__free char *last = pc_format(" ORDER BY %s DESC, id DESC LIMIT ?8", order);

	return pc_format(
		"SELECT session, seq, time, type, verdict, alert, fields, s.name, s.node FROM"
		" (SELECT * FROM events WHERE %sid > ?1 AND %sid <= ?2 AND %stime BETWEEN ?6 AND ?7%s%s%s%s%s) e"
		" LEFT JOIN sessions s ON s.id = session ORDER BY e.%s, e.id",
		by_id, by_id, q->session ? "+" : by_others, q->session ? session : "",
		q->types ? " AND type IN (SELECT value FROM json_each(?4))" : "",
		q->verdicts ? " AND verdict IN (SELECT value FROM json_each(?5))" : "",
		q->alerts_only ? " AND alert" : "", q->last ? last : "", order);
}

int pc_store_query_events(struct pc_store *store, struct pc_event_query *q, pc_event_visitor *visit,
			  void *context)
{
	__free char *sql = NULL, *types = NULL, *verdicts = NULL;
	__statement sqlite3_stmt *query = NULL;
	int64_t end;
	int result;

	PC_TRY(pc_store_get_cursor(store, &end));
	if (end == q->cursor)
		return 0;
	sql = query_sql(q);
	types = q->types ? pc_json_dump(q->types) : NULL;
	verdicts = q->verdicts ? pc_json_dump(q->verdicts) : NULL;
	PC_TRY(pc_db_prepare(store, &query, sql, q->last ? "iiittiii" : "iiittii", q->cursor, end,
			     q->session, types, verdicts, q->since, q->until ?: INT64_MAX,
			     q->last));
	while ((result = pc_db_step(store, query)) > 0) {
		struct pc_event_row event = {
			.session = sqlite3_column_int64(query, 0),
			.seq = sqlite3_column_int64(query, 1),
			.time = sqlite3_column_int64(query, 2),
			.type = pc_db_text(query, 3),
			.verdict = pc_db_text(query, 4),
			.alert = sqlite3_column_int(query, 5),
			.fields = pc_db_text(query, 6),
			.session_name = pc_db_text(query, 7),
			.node = pc_db_text(query, 8),
		};

		PC_TRY(visit(&event, context));
	}
	PC_TRY(result);
	q->cursor = end;
	return 0;
}

int pc_store_get_totals(struct pc_store *store, uint64_t session, struct pc_event_totals *totals)
{
	uint64_t *columns[] = { &totals->last_seq, &totals->events,	 &totals->denied,
				&totals->audited,  &totals->alerts,	 &totals->lost,
				&totals->lookups,  &totals->connections, &totals->files,
				&totals->foreign,  &totals->consumed,	 &totals->secrets,
				&totals->taints };
	__statement sqlite3_stmt *query = NULL;
	int result;

	*totals = (struct pc_event_totals){ 0 };
	PC_TRY(pc_db_prepare(store, &query,
			     "SELECT 0, " PC_DB_TOTALS " FROM events WHERE session = ?1"
			     " UNION ALL SELECT * FROM expired WHERE session = ?1",
			     "i", session));
	while ((result = pc_db_step(store, query)) > 0) {
		for (size_t i = 0; i < PC_COUNT(columns); i++) {
			uint64_t value = sqlite3_column_int64(query, (int)i + 1);

			if (columns[i] != &totals->last_seq)
				*columns[i] += value;
			else if (value > totals->last_seq)
				totals->last_seq = value;
		}
	}
	return result;
}
