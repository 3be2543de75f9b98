// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A scan of the fleet's events. It fetches pages that grow, each from where the last one ended, so
 * it holds nothing open on the server and goes on after a restart.
 */
#include <inttypes.h>

#include "events/packed_text.h"
#include "fleet/record_parts.h"

#define FIRST_PAGE 256
#define PAGE_GROWTH 16
#define PAGE_MAX 65536

enum column {
	ID,
	TIME,
	NANOSECONDS,
	SESSION,
	SEQ,
	KIND,
	TYPE,
	VERDICT,
	FIELDS,
	OTHER_WRITERS,
};

struct scan {
	struct pc_fleet_record *record;
	struct pc_scan_filter filter;
	struct pc_fleet_answer *page;
	int64_t page_size; /* that was asked for */
	int row;	   /* the next to be looked at */

	/* Of the row at hand. */
	json_t *writers;
	size_t next_writer;
	struct pc_block_event event;
	pc_buffer sent, fields;
};

struct query {
	pc_buffer sql;
	struct pc_fleet_params params;
	char *sessions;
};

static void clear_query(struct query *q)
{
	free(q->sql.items);
	free(q->sessions);
}

/* Only constants, and the numbers of parameters, go into the text. */
static PC_PRINTF(2) void add(struct query *q, const char *format, ...)
{
	__free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = pc_vformat(format, args);
	va_end(args);
	pc_buffer_add_text(&q->sql, text);
}

static int number(struct query *q, int64_t value)
{
	return pc_fleet_add_number(&q->params, value);
}

static int64_t time_at(const PGresult *rows, int row)
{
	uint64_t microseconds = pc_fleet_number(rows, row, TIME) + PC_FLEET_EPOCH_MICROSECONDS;

	return (int64_t)(microseconds * 1000 + pc_fleet_number(rows, row, NANOSECONDS));
}

static void add_kinds(struct query *q, pc_kinds kinds)
{
	if (kinds != ~(pc_kinds)0 && kinds != PC_KINDS_ALERTS) {
		add(q, " AND kind IN (-1");
		for (int kind = 0; kind < 64; kind++)
			if (kinds >> kind & 1)
				add(q, ", %d", kind);
		add(q, ")");
	}
	if (!(kinds & PC_KINDS_QUIET))
		add(q, " AND kind >= 32");
}

/* The index has a subject's first 200 characters. "0" follows "/". */
static void add_subject(struct query *q, const char *subject, bool or_below)
{
	int n = pc_fleet_add_text(&q->params, subject);

	if (or_below)
		add(q,
		    " AND left(subject, 200) BETWEEN left($%1$d, 200) AND left($%1$d || '0', 200)"
		    " AND (subject = $%1$d OR starts_with(subject, $%1$d || '/'))",
		    n);
	else
		add(q, " AND left(subject, 200) = left($%1$d, 200) AND subject = $%1$d", n);
}

static void add_conditions(struct query *q, const struct pc_scan_filter *f)
{
	if (f->session)
		add(q, " AND session = $%d", number(q, (int64_t)f->session));
	if (f->sessions) {
		q->sessions = pc_json_dump(f->sessions);
		add(q, " AND session = ANY (translate($%d, '[]', '{}')::bigint[])",
		    pc_fleet_add_text(&q->params, q->sessions));
	}
	add_kinds(q, f->kinds);
	if (f->keys.subject)
		add_subject(q, f->keys.subject, f->or_below);
	if (f->keys.object)
		add(q, " AND object = $%d", number(q, (int64_t)f->keys.object));
	if (f->after)
		add(q, " AND id > $%d", number(q, f->after));
	if (f->last < INT64_MAX)
		add(q, " AND id <= $%d", number(q, f->last));
	if (f->since > INT64_MIN)
		add(q, " AND time >= time_of($%d)", number(q, f->since));
	if (f->until < INT64_MAX)
		add(q, " AND time <= time_of($%d)", number(q, f->until));
}

/* What follows the last row of the page at hand. */
static void add_continuation(struct query *q, const struct scan *s)
{
	const PGresult *rows = s->page->rows;
	int last = pc_pq.ntuples(rows) - 1, first = q->params.count + 1;
	char sign = s->filter.backwards ? '<' : '>';

	number(q, pc_fleet_number(rows, last, ID));
	if (s->filter.order == PC_BY_ARRIVAL) {
		add(q, " AND id %c $%d", sign, first);
	} else if (s->filter.order == PC_BY_SEQ) {
		add(q, " AND (seq, id) %c ($%d, $%d)", sign,
		    number(q, pc_fleet_number(rows, last, SEQ)), first);
	} else {
		add(q,
		    " AND time %1$c= time_of($%2$d) AND (time, nanoseconds, id) %1$c (time_of($%2$d), $%2$d %% 1000, $%3$d)",
		    sign, number(q, time_at(rows, last)), first);
	}
}

/*
 * With a limit, the planner would go through all events in their order and hope for matches. OFFSET
 * 0 has it find them first, unless the index that finds them has that order too.
 */
static bool finds_first(const struct pc_scan_filter *f)
{
	return f->keys.subject || f->keys.object || f->keys.writer ||
	       (f->session && f->order != PC_BY_TIME) || (!f->after && f->sessions);
}

static void build(struct query *q, const struct scan *s, const struct pc_scan_filter *f,
		  bool goes_on)
{
	const char *way = f->backwards ? " DESC" : "";

	number(q, s->record->infers);
	number(q, (int64_t)f->keys.writer);
	number(q, s->page_size);
	add(q,
	    "SELECT id, time, nanoseconds, session, seq, kind, type, verdict, fields, CASE WHEN"
	    " writer IS NULL AND counts_as = 'read' AND $1 > 0 OR $2 NOT IN (0, writer) AND writer IS NOT NULL"
	    " THEN other_writers(e::event_rows, $2) END FROM (SELECT * FROM ");
	if (f->keys.writer && !f->session)
		add(q, "events_from($2, $1 > 0) WHERE true");
	else if (f->keys.writer)
		add(q, "events_between($2, $%d, $1 > 0) WHERE true",
		    number(q, (int64_t)f->session));
	else
		add(q, "event_rows WHERE true");
	add_conditions(q, f);
	if (goes_on)
		add_continuation(q, s);
	add(q, "%s) e ORDER BY ", finds_first(f) ? " OFFSET 0" : "");
	if (f->order == PC_BY_TIME)
		add(q, "time%1$s, nanoseconds%1$s, ", way);
	else if (f->order == PC_BY_SEQ)
		add(q, "seq%s, ", way);
	add(q, "id%s LIMIT $3", way);
}

static int fetch(struct scan *s, const struct pc_scan_filter *filter, bool goes_on)
{
	__cleanup(clear_query) struct query q = { 0 };
	struct pc_fleet_answer *page = NULL;

	s->page_size = goes_on ? MIN(s->page_size * PAGE_GROWTH, PAGE_MAX) : FIRST_PAGE;
	build(&q, s, filter, goes_on);
	PC_TRY(pc_fleet_record_ask(s->record, pc_buffer_text(&q.sql), &q.params, &page));
	pc_fleet_answer_release(s->page);
	s->page = page;
	s->row = 0;
	return 0;
}

static const char *word_at(const PGresult *rows, int row, enum column column)
{
	const char *text = pc_fleet_text(rows, row, column);

	return pc_event_is_word(text) ? text : "unreadable";
}

/* A node that has been taken over can have sent anything. */
static void read_row(struct scan *s, int row)
{
	static const char *const columns[] = { PC_EVENT_COLUMNS, NULL };
	const PGresult *rows = s->page->rows;
	json_error_t error;

	s->fields.len = 0;
	if (pc_packed_read(pc_fleet_text(rows, row, FIELDS), &s->sent, &error))
		pc_pack_without(&s->fields, pc_packed_in(&s->sent), columns);
	if (!s->fields.len)
		pc_pack_text(&s->fields, "reason", "its node has sent fields that cannot be read");
	s->event.row = (struct pc_event_row){
		pc_fleet_number(rows, row, SESSION),
		pc_fleet_number(rows, row, SEQ),
		time_at(rows, row),
		word_at(rows, row, TYPE),
		word_at(rows, row, VERDICT),
		pc_fleet_number(rows, row, KIND) >= 32,
		pc_packed_in(&s->fields),
		.position = pc_fleet_number(rows, row, ID),
	};
	s->event.keys = pc_event_keys_of(s->event.row.fields);
}

static int64_t alias_of(struct pc_fleet_record *r, int64_t id, size_t writer)
{
	__free char *key = pc_format("%" PRId64 " %zu", id, writer);

	if (!json_object_get(r->alias_ids, key)) {
		json_object_set_new(
			r->alias_ids, key,
			json_integer(PC_FLEET_FIRST_ALIAS + (json_int_t)r->aliases.len));
		pc_vec_push(&r->aliases, (struct pc_fleet_alias){ id, writer });
	}
	return pc_json_number(r->alias_ids, key);
}

/* Makes the event of a row with one of its other writers, if it has any. */
static void take(struct scan *s, int row, size_t index)
{
	struct pc_event_row *event = &s->event.row;
	const json_t *writer;

	if (!index) {
		json_decref(s->writers);
		s->writers = pc_fleet_json(s->page->rows, row, OTHER_WRITERS);
	}
	s->next_writer = index + 1;
	writer = json_array_get(s->writers, index);
	read_row(s, row);
	if (!writer)
		return;
	pc_pack_update(&s->fields,
		       pc_event_writer_fields(json_integer_value(json_array_get(writer, 0)),
					      json_array_get(writer, 1),
					      json_integer_value(json_array_get(writer, 2)),
					      !s->event.keys.writer));
	event->fields = pc_packed_in(&s->fields);
	event->position = index ? alias_of(s->record, event->position, index) : event->position;
	s->event.keys = pc_event_keys_of(event->fields);
}

/* This is what the query leaves open. */
static bool passes(const struct scan *s)
{
	const struct pc_fleet_record *r = s->record;
	int64_t id = pc_fleet_number(s->page->rows, s->row - 1, ID), time = s->event.row.time;
	size_t node = id >> PC_FLEET_ID_BITS;

	return node < r->last_ids.len && id <= r->last_ids.items[node] && time >= s->filter.since &&
	       time <= s->filter.until &&
	       (!s->filter.keys.writer || s->event.keys.writer == s->filter.keys.writer);
}

static int go_to(void *scan, int64_t id, const struct pc_block_event **event)
{
	struct scan *s = scan;
	uint64_t alias = id - PC_FLEET_FIRST_ALIAS;
	struct pc_fleet_alias wanted = alias < s->record->aliases.len ?
					       s->record->aliases.items[alias] :
					       (struct pc_fleet_alias){ id };
	int row = s->page ? pc_pq.ntuples(s->page->rows) : 0;

	while (row-- && pc_fleet_number(s->page->rows, row, ID) != wanted.id)
		continue;
	if (row < 0) {
		PC_TRY(fetch(s,
			     &(struct pc_scan_filter){ .kinds = ~(pc_kinds)0,
						       .after = wanted.id - 1,
						       .last = wanted.id,
						       .since = INT64_MIN,
						       .until = INT64_MAX,
						       .order = PC_BY_ARRIVAL },
			     false));
		if (!pc_pq.ntuples(s->page->rows))
			return false;
		row = 0;
	}
	take(s, row, 0);
	if (wanted.writer)
		take(s, row, wanted.writer);
	*event = &s->event;
	return true;
}

static int next(void *scan, const struct pc_block_event **event)
{
	struct scan *s = scan;

	if (s->filter.last >= PC_FLEET_FIRST_ALIAS && s->filter.last == s->filter.after + 1)
		return s->page ? false : go_to(s, s->filter.last, event);
	do {
		if (s->next_writer < json_array_size(s->writers)) {
			take(s, s->row - 1, s->next_writer);
			continue;
		}
		if (!s->page || s->row == s->page_size)
			PC_TRY(fetch(s, &s->filter, s->page));
		if (s->row == pc_pq.ntuples(s->page->rows))
			return false;
		take(s, s->row++, 0);
	} while (!passes(s));
	*event = &s->event;
	return true;
}

static void *new_scan(struct pc_remote *remote, const struct pc_scan_filter *filter)
{
	struct scan *s = pc_alloc(sizeof(*s));

	*s = (struct scan){ (struct pc_fleet_record *)remote, *filter };
	return s;
}

static void free_scan(void *scan)
{
	struct scan *s = scan;

	pc_fleet_answer_release(s->page);
	json_decref(s->writers);
	free(s->sent.items);
	free(s->fields.items);
	free(s);
}

void pc_fleet_add_scans(struct pc_fleet_record *r)
{
	r->remote.scan_new = new_scan;
	r->remote.scan_next = next;
	r->remote.scan_go_to = go_to;
	r->remote.scan_free = free_scan;
}
