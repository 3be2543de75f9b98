// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/events.h"

#include <string.h>

#include "base/text.h"
#include "store/database.h"

static const char *subject_of(const json_t *fields)
{
	return json_string_value(json_object_get(fields, "name"))	  ?:
		       json_string_value(json_object_get(fields, "path")) ?:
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
	store->room -= pc_db_cost_of_event(strlen(text));
	return pc_db_sum_up(store, event, fields, subject);
}

int pc_store_get_cursor(struct pc_store *store, int64_t *cursor)
{
	return pc_db_number(store, cursor, "SELECT max(id) FROM events", "");
}

int pc_store_find_event(struct pc_store *store, uint64_t session, uint64_t seq, int64_t after,
			int64_t *position)
{
	return pc_db_number(
		store, position,
		"SELECT id FROM events NOT INDEXED WHERE id > ? AND session = ? AND seq = ? LIMIT 1",
		"iii", after, session, seq);
}

#define AT_PATH(n)                                                                              \
	"subject >= ?" n " AND subject < ?" n " || '0' AND (subject = ?" n " OR subject >= ?" n \
	" || '/')"
#define SORTED_MAX 20000

struct plan {
	const char *index;
	int64_t since;
	char *sessions; /* their ids as a JSON array, or NULL for all */
};

static void clear_plan(struct plan *plan)
{
	free(plan->sessions);
}

/*
 * Events below a directory are sorted if they are few. Otherwise they are picked out in the order
 * of time, which can start printing at once, from the first of them unless that is near the start.
 */
static int plan_for_path(struct pc_store *store, const struct pc_event_query *q, struct plan *plan)
{
	int64_t count = 0, near = 0, first = 0;

	PC_TRY(pc_db_number(
		store, &count,
		"SELECT count(*) FROM (SELECT 1 FROM events INDEXED BY events_by_subject"
		" WHERE " AT_PATH("1") " LIMIT ?2)",
		"ti", q->path, (int64_t)SORTED_MAX));
	if (count < SORTED_MAX)
		plan->index = "INDEXED BY events_by_subject";
	if (count < SORTED_MAX || q->session || q->last)
		return 0;
	PC_TRY(pc_db_number(
		store, &near,
		"SELECT 1 FROM (SELECT subject FROM events WHERE time >= ?2 ORDER BY time LIMIT ?3)"
		" WHERE " AT_PATH("1") " LIMIT 1",
		"tii", q->path, q->since, (int64_t)SORTED_MAX));
	if (!near)
		PC_TRY(pc_db_number(store, &first,
				    "SELECT min(time) FROM events INDEXED BY events_by_subject"
				    " WHERE " AT_PATH("1") " AND time >= ?2",
				    "ti", q->path, q->since));
	plan->since = near || !first ? plan->since : first;
	return 0;
}

static int plan_sessions(struct pc_store *store, const struct pc_event_query *q, struct plan *plan)
{
	json_auto_t *ids = json_array();

	if (!pc_session_filter_is_set(q->sessions))
		return 0;
	PC_TRY(pc_store_filter_sessions(store, q->sessions, q->cursor, ids));
	plan->sessions = pc_json_dump(ids);
	return 0;
}

static int make_plan(struct pc_store *store, const struct pc_event_query *q, struct plan *plan)
{
	bool by_name = q->host && q->host_is_exact_name;

	*plan = (struct plan){ "INDEXED BY events_by_time", q->since };
	PC_TRY(plan_sessions(store, q, plan));
	if (q->order == PC_BY_ARRIVAL)
		plan->index = "NOT INDEXED";
	else if (q->session || (plan->sessions && !q->alerts_only && !by_name))
		plan->index = "INDEXED BY events_by_session";
	else if (by_name)
		plan->index = "INDEXED BY events_by_subject";
	else if (q->alerts_only)
		plan->index = "INDEXED BY events_alerts_by_time";
	if (q->order == PC_BY_ARRIVAL || !q->path || !strcmp(q->path, "."))
		return 0;
	return plan_for_path(store, q, plan);
}

static const char *host_condition(const struct pc_event_query *q)
{
	if (!q->host)
		return "";
	if (q->host_is_exact_name)
		return " AND subject = ?9 AND " PC_DB_TYPE_IN("?11");
	if (*q->host == '*')
		return " AND subject GLOB ?9 AND " PC_DB_TYPE_IN("?11");
	return " AND " PC_DB_TYPE_IN("?11") " AND json_extract(fields, '$.addr') = ?9";
}

/* Only constants go into the text. It gives the events after the one at (?12, ?13), ?14 at most. */
static char *query_sql(const struct pc_event_query *q, const struct plan *plan)
{
	static const char *const orders[] = {
		[PC_BY_TIME] = "time",
		[PC_BY_SEQ] = "seq",
		[PC_BY_ARRIVAL] = "id",
	};
	const char *order = orders[q->order];
	__free char *last = pc_format(" ORDER BY %s DESC, id DESC LIMIT ?8", order);

	return pc_format(
		"SELECT id, place FROM (SELECT id, %s AS place FROM events %s WHERE id > ?1 AND id <= ?2"
		" AND time BETWEEN ?6 AND ?7%s%s%s%s%s%s%s%s%s%s)"
		" WHERE (place, id) > (?12, ?13) ORDER BY %s LIMIT ?14",
		order, plan->index, q->session ? " AND session = ?3" : "",
		plan->sessions ? " AND session IN (SELECT value FROM json_each(?15))" : "",
		q->types ? " AND " PC_DB_TYPE_IN("?4") : "",
		q->verdicts ? " AND verdict IN (SELECT value FROM json_each(?5))" : "",
		q->alerts_only ? " AND alert" : "", host_condition(q),
		q->path && strcmp(q->path, ".") != 0 ? " AND " AT_PATH("9") : "",
		q->path ?
			" AND json_type(fields, '$.method') IS NULL AND json_extract(fields, '$.path') IS NOT NULL" :
			"",
		q->volumes ?
			" AND json_extract(fields, '$.volume') IN (SELECT value FROM json_each(?10))" :
			"",
		q->last ? last : "", q->order == PC_BY_ARRIVAL ? "id" : "place, id");
}

/*
 * A visitor may block, as on a pager, and an open transaction would keep the log from being reused.
 * So a query finds a run of ids, then copies out a few rows at a time, and only then visits them.
 */
#define FIRST_RUN 1024
#define RUN_GROWTH 16
#define ROWS_AT_ONCE 256

struct run {
	PC_VEC(int64_t) ids;
	int64_t place, id; /* of the last */
};

static int find_run(struct pc_store *store, const struct pc_event_query *q, const struct plan *plan,
		    int64_t end, int64_t size, struct run *run)
{
	__free char *sql = query_sql(q, plan);
	__free char *types = q->types ? pc_json_dump(q->types) : NULL;
	__free char *verdicts = q->verdicts ? pc_json_dump(q->verdicts) : NULL;
	__free char *volumes = q->volumes ? pc_json_dump(q->volumes) : NULL;
	__free char *with_host = q->host ? pc_db_types_with(PC_HAS_HOST) : NULL;
	__statement sqlite3_stmt *query = NULL;
	int result;

	PC_TRY(pc_db_prepare(store, &query, sql, "iiittiiitttiiit", q->cursor, end, q->session,
			     types, verdicts, plan->since, q->until ?: INT64_MAX, q->last,
			     q->path ?: q->host, volumes, with_host, run->place, run->id, size,
			     plan->sessions));
	run->ids.len = 0;
	while ((result = pc_db_step(store, query)) > 0) {
		run->id = sqlite3_column_int64(query, 0);
		run->place = sqlite3_column_int64(query, 1);
		pc_vec_push(&run->ids, run->id);
	}
	return result;
}

struct copies {
	pc_strings texts;
	struct pc_event_row rows[ROWS_AT_ONCE];
	size_t count;
};

static void clear_copies(struct copies *copies)
{
	pc_strings_clear(&copies->texts);
}

static const char *copy_text(struct copies *copies, sqlite3_stmt *query, int column)
{
	char *text = pc_strdup(pc_db_text(query, column));

	pc_vec_push(&copies->texts, text);
	return text;
}

/* One that has expired in the meantime is left out. */
static int copy_rows(struct pc_store *store, const int64_t *ids, size_t count,
		     struct copies *copies)
{
	json_auto_t *list = json_array();
	__statement sqlite3_stmt *query = NULL;
	__free char *text = NULL;
	int result;

	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, json_integer(ids[i]));
	text = pc_json_dump(list);
	PC_TRY(pc_db_prepare(
		store, &query,
		"SELECT session, seq, time, e.type, verdict, alert, fields, s.name, s.node, s.labels, e.id"
		" FROM json_each(?) i CROSS JOIN events e ON e.id = i.value LEFT JOIN sessions s ON s.id = session",
		"t", text));
	while ((result = pc_db_step(store, query)) > 0)
		copies->rows[copies->count++] = (struct pc_event_row){
			.session = sqlite3_column_int64(query, 0),
			.seq = sqlite3_column_int64(query, 1),
			.time = sqlite3_column_int64(query, 2),
			.type = copy_text(copies, query, 3),
			.verdict = copy_text(copies, query, 4),
			.alert = sqlite3_column_int(query, 5),
			.fields = copy_text(copies, query, 6),
			.session_name = copy_text(copies, query, 7),
			.node = copy_text(copies, query, 8),
			.tags = copy_text(copies, query, 9),
			.position = sqlite3_column_int64(query, 10),
		};
	return result;
}

static int visit_run(struct pc_store *store, const struct run *run, pc_event_visitor *visit,
		     void *context)
{
	for (size_t at = 0; at < run->ids.len; at += ROWS_AT_ONCE) {
		__cleanup(clear_copies) struct copies copies = { .count = 0 };
		size_t left = run->ids.len - at;

		PC_TRY(copy_rows(store, run->ids.items + at,
				 left < ROWS_AT_ONCE ? left : ROWS_AT_ONCE, &copies));
		for (size_t i = 0; i < copies.count; i++)
			PC_TRY(visit(&copies.rows[i], context));
	}
	return 0;
}

int pc_store_query_events(struct pc_store *store, struct pc_event_query *q, pc_event_visitor *visit,
			  void *context)
{
	__vec struct run run = { .place = INT64_MIN };
	__cleanup(clear_plan) struct plan plan = { 0 };
	int64_t end, size = FIRST_RUN;

	if (q->history != store->history)
		q->cursor = 0;
	q->history = store->history;
	PC_TRY(pc_store_get_cursor(store, &end));
	if (end <= q->cursor) {
		q->cursor = end;
		return 0;
	}
	PC_TRY(make_plan(store, q, &plan));
	for (;; size *= RUN_GROWTH) {
		PC_TRY(find_run(store, q, &plan, end, q->last ? INT64_MAX : size, &run));
		PC_TRY(visit_run(store, &run, visit, context));
		if (q->last || (int64_t)run.ids.len < size)
			break;
	}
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

int pc_store_count_denials(struct pc_store *store, uint64_t session, int64_t limit, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT count(*) FROM (SELECT 1 FROM events INDEXED BY events_alerts"
			    " WHERE session = ? AND alert AND verdict <> 'allow'"
			    " AND json_extract(fields, '$.reason_code') IS NOT 'volume' LIMIT ?)",
			    "ii", session, limit);
}

int pc_store_count_misses(struct pc_store *store, uint64_t session, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT count(*) FROM events WHERE session = ? AND " PC_DB_MISSED, "i",
			    session);
}

int pc_store_count_leavers(struct pc_store *store, uint64_t session, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT count(*) FROM events WHERE session = ? AND type = 'request'"
			    " AND json_extract(fields, '$.reason_code') = 'client_handshake'",
			    "i", session);
}

int pc_store_has_trigger(struct pc_store *store, uint64_t session, const char *trigger)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(store, &found,
			    "SELECT 1 FROM events WHERE session = ? AND type = 'control' AND alert"
			    " AND json_extract(fields, '$.trigger') = ?",
			    "it", session, trigger));
	return (int)found;
}
