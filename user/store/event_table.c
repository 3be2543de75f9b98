// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Stored events for SQL: the virtual table `all_events`, whose rows come from a scan, and the
 * function field(packed, key), which gives one of an event's fields as json_extract would.
 *
 * A scan serves `=` on most columns, bounds on `id` and `time`, and the order of either. The
 * condition `below = PATH` stands for a subject that is PATH or lies below it.
 */
#include "events/packed_text.h"
#include "store/scan.h"

#define SCHEMA                                                                                                 \
	"CREATE TABLE all_events (id INTEGER, time INTEGER, session INTEGER, subject TEXT, below TEXT HIDDEN," \
	" object INTEGER, writer INTEGER, type TEXT, alert INTEGER, seq INTEGER, verdict TEXT, fields TEXT, packed BLOB)"

enum column {
	ID,
	TIME,
	SESSION,
	SUBJECT,
	BELOW,
	OBJECT,
	WRITER,
	TYPE,
	ALERT,
	SEQ,
	VERDICT,
	FIELDS,
	PACKED,
};

/* A plan's number has these, and its string a column and a relation for each argument. */
enum {
	PLAN_BY_ID = 1,
	PLAN_BACKWARDS = 2,
};

struct table {
	sqlite3_vtab base;
	struct pc_store *store;
};

struct cursor {
	sqlite3_vtab_cursor base;
	struct pc_scan *scan;
	const struct pc_event_row *event; /* NULL at the end */
	char *subject;
	pc_buffer text;
};

static int connect_table(sqlite3 *db, void *store, int argc, const char *const *argv,
			 sqlite3_vtab **base, char **error)
{
	int code = sqlite3_declare_vtab(db, SCHEMA);
	struct table *table = code ? NULL : pc_alloc(sizeof(*table));

	if (table) {
		table->store = store;
		*base = &table->base;
	}
	return code;
}

static int disconnect_table(sqlite3_vtab *table)
{
	free(table);
	return SQLITE_OK;
}

static char relation_of(const struct sqlite3_index_constraint *constraint)
{
	bool has_bounds = constraint->iColumn == ID || constraint->iColumn == TIME;

	if (!constraint->usable || constraint->iColumn < 0 || constraint->iColumn > ALERT)
		return 0;
	switch (constraint->op) {
	case SQLITE_INDEX_CONSTRAINT_EQ:
		return '=';
	case SQLITE_INDEX_CONSTRAINT_GT:
	case SQLITE_INDEX_CONSTRAINT_GE:
		return has_bounds ? '>' : 0;
	case SQLITE_INDEX_CONSTRAINT_LT:
	case SQLITE_INDEX_CONSTRAINT_LE:
		return has_bounds ? '<' : 0;
	default:
		return 0;
	}
}

/* SQLite checks each condition again, so the scan may let more through. */
static int make_plan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
	char *at = pc_must(sqlite3_malloc(2 * plan->nConstraint + 1));
	int used = 0;

	plan->idxStr = at;
	plan->needToFreeIdxStr = true;
	plan->estimatedCost = 1e9;
	for (int i = 0; i < plan->nConstraint; i++) {
		char relation = relation_of(&plan->aConstraint[i]);

		if (!relation)
			continue;
		*at++ = (char)('a' + plan->aConstraint[i].iColumn);
		*at++ = relation;
		plan->aConstraintUsage[i].argvIndex = ++used;
		plan->aConstraintUsage[i].omit = plan->aConstraint[i].iColumn == BELOW;
		plan->estimatedCost /= 10;
	}
	*at = 0;
	plan->orderByConsumed = plan->nOrderBy == 1 &&
				(plan->aOrderBy->iColumn == ID || plan->aOrderBy->iColumn == TIME);
	if (plan->orderByConsumed)
		plan->idxNum = (plan->aOrderBy->iColumn == ID ? PLAN_BY_ID : 0) |
			       (plan->aOrderBy->desc ? PLAN_BACKWARDS : 0);
	return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **base)
{
	*base = pc_alloc(sizeof(struct cursor));
	return SQLITE_OK;
}

static void end_scan(struct cursor *cursor)
{
	pc_scan_free(pc_take(cursor->scan));
	free(pc_take(cursor->subject));
	cursor->event = NULL;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
	struct cursor *cursor = (struct cursor *)base;

	end_scan(cursor);
	free(cursor->text.items);
	free(cursor);
	return SQLITE_OK;
}

/* pc_db_fail then gives the scan's own failure, whose message is still there. */
static int code_of(const struct cursor *cursor, int result)
{
	((struct table *)cursor->base.pVtab)->store->scan_failure = result < 0 ? result : 0;
	return result < 0 ? SQLITE_ABORT : SQLITE_OK;
}

static int step(sqlite3_vtab_cursor *base)
{
	struct cursor *cursor = (struct cursor *)base;

	cursor->event = NULL;
	return code_of(cursor, pc_scan_next(cursor->scan, &cursor->event));
}

/* Returns whether any event can still match. */
static bool narrow(struct cursor *cursor, struct pc_scan_filter *f, enum column column,
		   char relation, sqlite3_value *value)
{
	int64_t number = sqlite3_value_int64(value);
	const char *text = column == SUBJECT || column == BELOW || column == TYPE ?
				   (const char *)sqlite3_value_text(value) :
				   NULL;

	switch (column) {
	case ID:
		f->after = relation == '<' || number <= 0 ? f->after : number - 1;
		f->last = relation == '>' ? f->last : number;
		return relation == '>' || number > 0;
	case TIME:
		f->since = relation == '<' ? f->since : number;
		f->until = relation == '>' ? f->until : number;
		return true;
	case SUBJECT:
	case BELOW:
		free(cursor->subject);
		f->keys.subject = cursor->subject = pc_strdup(text ?: "");
		f->or_below = column == BELOW;
		return text;
	case TYPE:
		return f->kinds &= pc_kinds_named(text ?: "");
	case ALERT:
		return f->kinds &= number ? PC_KINDS_ALERTS : PC_KINDS_QUIET;
	default:
		*(column == SESSION ? &f->session :
		  column == OBJECT  ? &f->keys.object :
				      &f->keys.writer) = number;
		return number;
	}
}

static int begin_scan(sqlite3_vtab_cursor *base, int flags, const char *plan, int argc,
		      sqlite3_value **argv)
{
	struct cursor *cursor = (struct cursor *)base;
	struct pc_scan_filter filter = { .kinds = ~(pc_kinds)0,
					 .order = flags & PLAN_BY_ID ? PC_BY_ARRIVAL : PC_BY_TIME,
					 .backwards = flags & PLAN_BACKWARDS };
	int result;

	end_scan(cursor);
	for (int i = 0; i < argc; i++, plan += 2)
		if (!narrow(cursor, &filter, plan[0] - 'a', plan[1], argv[i]))
			return SQLITE_OK;
	result = pc_scan_new(((struct table *)base->pVtab)->store, &filter, &cursor->scan);
	return result ? code_of(cursor, result) : step(base);
}

static int is_at_end(sqlite3_vtab_cursor *base)
{
	return !((struct cursor *)base)->event;
}

static void give_id(sqlite3_context *out, uint64_t id)
{
	if (id)
		sqlite3_result_int64(out, (int64_t)id);
}

static void give_text(sqlite3_context *out, const char *text)
{
	sqlite3_result_text(out, text, -1, SQLITE_TRANSIENT);
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *out, int column)
{
	struct cursor *cursor = (struct cursor *)base;
	const struct pc_event_row *event = cursor->event;
	const int64_t numbers[] = { [ID] = event->position,
				    [TIME] = event->time,
				    [SESSION] = (int64_t)event->session,
				    [ALERT] = event->alert,
				    [SEQ] = (int64_t)event->seq };

	if (column == SUBJECT) {
		give_text(out, pc_scan_keys(cursor->scan)->subject);
	} else if (column == OBJECT || column == WRITER) {
		give_id(out, column == OBJECT ? pc_scan_keys(cursor->scan)->object :
						pc_scan_keys(cursor->scan)->writer);
	} else if (column == TYPE || column == VERDICT) {
		give_text(out, column == TYPE ? event->type : event->verdict);
	} else if (column == FIELDS) {
		cursor->text.len = 0;
		pc_buffer_add_text(&cursor->text, "{");
		pc_packed_write(event->fields, &cursor->text);
		give_text(out, pc_buffer_text(&cursor->text));
	} else if (column == PACKED) {
		sqlite3_result_blob64(out, event->fields.bytes, event->fields.len,
				      SQLITE_TRANSIENT);
	} else if (column != BELOW) {
		sqlite3_result_int64(out, numbers[column]);
	}
	return SQLITE_OK;
}

static int give_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *id)
{
	*id = ((struct cursor *)base)->event->position;
	return SQLITE_OK;
}

static void field(sqlite3_context *out, int argc, sqlite3_value **argv)
{
	struct pc_packed fields = { sqlite3_value_blob(argv[0]), sqlite3_value_bytes(argv[0]) };
	struct pc_value member =
		pc_packed_get(fields, (const char *)sqlite3_value_text(argv[1]) ?: "");

	if (member.kind == PC_VALUE_INTEGER)
		sqlite3_result_int64(out, pc_value_number(&member));
	else if (member.kind == PC_VALUE_FALSE || member.kind == PC_VALUE_TRUE)
		sqlite3_result_int(out, member.kind == PC_VALUE_TRUE);
	else if (member.kind != PC_VALUE_NULL)
		give_text(out, member.value);
}

static void kind_of(sqlite3_context *out, int argc, sqlite3_value **argv)
{
	sqlite3_result_int64(out,
			     (int64_t)pc_kind_of((const char *)sqlite3_value_text(argv[0]) ?: "",
						 sqlite3_value_int(argv[1])));
}

int pc_db_add_event_table(struct pc_store *store)
{
	static const sqlite3_module module = {
		.xConnect = connect_table,
		.xBestIndex = make_plan,
		.xDisconnect = disconnect_table,
		.xOpen = open_cursor,
		.xClose = close_cursor,
		.xFilter = begin_scan,
		.xNext = step,
		.xEof = is_at_end,
		.xColumn = give_column,
		.xRowid = give_rowid,
	};
	const int pure = SQLITE_UTF8 | SQLITE_DETERMINISTIC;

	if (sqlite3_create_module(store->db, "all_events", &module, store) ||
	    sqlite3_create_function(store->db, "field", 2, pure, NULL, field, NULL, NULL) ||
	    sqlite3_create_function(store->db, "kind_of", 2, pure, NULL, kind_of, NULL, NULL))
		return pc_db_fail(store);
	return 0;
}
