// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A store's small tables, as virtual tables whose rows come from the fleet. A condition `=` or `IS
 * NULL` goes to the server, and so does the choice of columns.
 */
#include "fleet/record_parts.h"

#define COLUMNS_MAX 8

static const struct kind {
	const char *name, *columns[COLUMNS_MAX + 1];
	const char *source, *order;
	const char *source_by[2]; /* where a condition on this column has to be an argument, $2 */
} kinds[] = {
	{ "sessions",
	  { "id", "name", "node", "started", "ended", "status", "details", "labels" },
	  "session_rows",
	  "started, id" },
	{ "edges",
	  { "reader", "writer", "first", "written", "consumes", "foreigns", "last_foreign_event" },
	  NULL,
	  "reader, writer",
	  { "edges($2, NULL, $1 > 0)", "edges(NULL, $2, $1 > 0)" } },
	{ "contacts",
	  { "session", "host", "first", "last", "shared" },
	  "contacts",
	  "session, host COLLATE \"C\"" },
	{ "expired", { "session", "events" }, "missing_events", "session" },
	{ "volumes", { "name", "path" }, "volumes", "name COLLATE \"C\", path COLLATE \"C\"" },
	{ "policies", { "digest", "document" }, "policies", "digest" },
	{ "gaps", { "reason" }, "gaps", "reason" },
	{ "co_writers",
	  { "object", "writer", "written", "since", "until", "kind" },
	  "co_writers",
	  "object, writer" },
	{ "summed_reads",
	  { "event", "reader", "object", "time", "named", "ignored", "kind", "mask" },
	  "summed_reads",
	  "event" },
};

struct table {
	sqlite3_vtab base;
	struct pc_fleet_record *record;
	const struct kind *kind;
};

struct cursor {
	sqlite3_vtab_cursor base;
	struct pc_fleet_answer *answer; /* NULL for no rows */
	int row;
};

static void add_columns(pc_buffer *sql, const struct kind *kind, unsigned int wanted)
{
	for (int i = 0; kind->columns[i]; i++) {
		pc_buffer_add_text(sql, i ? ", " : "");
		pc_buffer_add_text(sql, wanted >> i & 1 ? kind->columns[i] : "NULL");
	}
}

static int connect_table(sqlite3 *db, void *record, int argc, const char *const *argv,
			 sqlite3_vtab **base, char **error)
{
	const struct kind *kind = kinds;
	__vec pc_buffer schema = { 0 };
	struct table *table;
	int code;

	while (strcmp(kind->name, argv[0]) != 0)
		kind++;
	pc_buffer_add_text(&schema, "CREATE TABLE remote (");
	add_columns(&schema, kind, ~0U);
	pc_buffer_add_text(&schema, ")");
	code = sqlite3_declare_vtab(db, pc_buffer_text(&schema));
	if (code)
		return code;
	table = pc_alloc(sizeof(*table));
	*table = (struct table){ .record = record, .kind = kind };
	*base = &table->base;
	return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *table)
{
	free(table);
	return SQLITE_OK;
}

/* The plan's string is the query, with $2 and so on for its arguments. */
static int make_plan(sqlite3_vtab *base, sqlite3_index_info *plan)
{
	const struct kind *kind = ((struct table *)base)->kind;
	__vec pc_buffer columns = { 0 }, conditions = { 0 };
	const char *source = kind->source;
	int used = 0;

	plan->estimatedCost = 1e9;
	for (int i = 0; i < plan->nConstraint; i++) {
		const struct sqlite3_index_constraint *c = &plan->aConstraint[i];
		bool is_equality = c->op == SQLITE_INDEX_CONSTRAINT_EQ;

		if (!c->usable || c->iColumn < 0 ||
		    (!is_equality && c->op != SQLITE_INDEX_CONSTRAINT_ISNULL))
			continue;
		pc_buffer_add_text(&conditions, " AND ");
		pc_buffer_add_text(&conditions, kind->columns[c->iColumn]);
		pc_buffer_add_text(&conditions, is_equality ? " = $" : " IS NULL");
		plan->estimatedCost /= 100;
		if (!is_equality)
			continue;
		if (!used && c->iColumn < (int)PC_COUNT(kind->source_by))
			source = source ?: kind->source_by[c->iColumn];
		plan->aConstraintUsage[i].argvIndex = ++used;
		pc_buffer_add_number(&conditions, used + 1);
	}
	if (!source)
		return SQLITE_CONSTRAINT;
	add_columns(&columns, kind, plan->colUsed);
	plan->idxStr = pc_must(sqlite3_mprintf("SELECT %s FROM %s WHERE true%s ORDER BY %s",
					       pc_buffer_text(&columns), source,
					       pc_buffer_text(&conditions), kind->order));
	plan->needToFreeIdxStr = true;
	return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **base)
{
	*base = pc_alloc(sizeof(struct cursor));
	return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
	pc_fleet_answer_release(((struct cursor *)base)->answer);
	free(base);
	return SQLITE_OK;
}

static int fetch(sqlite3_vtab_cursor *base, int flags, const char *sql, int argc,
		 sqlite3_value **argv)
{
	struct pc_fleet_record *r = ((struct table *)base->pVtab)->record;
	struct cursor *cursor = (struct cursor *)base;
	struct pc_fleet_params params = { 0 };

	pc_fleet_answer_release(pc_take(cursor->answer));
	cursor->row = 0;
	pc_fleet_add_number(&params, r->infers);
	for (int i = 0; i < argc; i++) {
		if (sqlite3_value_type(argv[i]) == SQLITE_NULL)
			return SQLITE_OK;
		if (sqlite3_value_type(argv[i]) == SQLITE_INTEGER)
			pc_fleet_add_number(&params, sqlite3_value_int64(argv[i]));
		else
			pc_fleet_add_text(&params, (const char *)sqlite3_value_text(argv[i]));
	}
	r->store->scan_failure = pc_fleet_record_ask(r, sql, &params, &cursor->answer);
	return r->store->scan_failure ? SQLITE_ABORT : SQLITE_OK;
}

static int step(sqlite3_vtab_cursor *base)
{
	((struct cursor *)base)->row++;
	return SQLITE_OK;
}

static int is_at_end(sqlite3_vtab_cursor *base)
{
	const struct cursor *cursor = (struct cursor *)base;

	return !cursor->answer || cursor->row >= pc_pq.ntuples(cursor->answer->rows);
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *out, int column)
{
	const struct cursor *cursor = (struct cursor *)base;
	const PGresult *rows = cursor->answer->rows;
	const char *text = pc_fleet_text(rows, cursor->row, column);

	if (!text || pc_fleet_is_text(rows, column))
		sqlite3_result_text(out, text, -1, SQLITE_TRANSIENT);
	else
		sqlite3_result_int64(out, pc_fleet_number(rows, cursor->row, column));
	return SQLITE_OK;
}

static int give_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *id)
{
	*id = ((struct cursor *)base)->row;
	return SQLITE_OK;
}

int pc_fleet_add_tables(struct pc_fleet_record *r)
{
	static const sqlite3_module module = {
		.xConnect = connect_table,
		.xBestIndex = make_plan,
		.xDisconnect = disconnect_table,
		.xOpen = open_cursor,
		.xClose = close_cursor,
		.xFilter = fetch,
		.xNext = step,
		.xEof = is_at_end,
		.xColumn = give_column,
		.xRowid = give_rowid,
	};

	for (size_t i = 0; i < PC_COUNT(kinds); i++) {
		__free char *drop = pc_format("DROP TABLE %s", kinds[i].name);

		PC_TRY(pc_db_execute(r->store, drop));
		if (sqlite3_create_module(r->store->db, kinds[i].name, &module, r))
			return pc_db_fail(r->store);
	}
	return 0;
}
