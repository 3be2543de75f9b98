// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A trace asks about the same sessions again and again, and each question would be a round trip. So
 * a small session is fetched whole after a few narrow questions or one broad one, and its further
 * pages are made here.
 */
#include "fleet/record_pages.h"

#define ASKS_BEFORE 16
#define EVENTS_MAX 8192

/* Only the server knows the writers that a summed read stands for. */
#define WHOLE_SESSION                                                                           \
	"SELECT " PC_FLEET_ROW ", subject, object, writer FROM event_rows e WHERE session = $3" \
	" AND NOT EXISTS (SELECT FROM summed_reads WHERE reader = $3) LIMIT $4"

struct pc_fleet_row_keys {
	int64_t id, time, seq;
	struct pc_event_keys keys;
	pc_kinds kind;
	bool has_other_writers;
};

static void find_keys(struct pc_fleet_answer *answer)
{
	const PGresult *rows = answer->rows;

	answer->keys = pc_alloc(pc_pq.ntuples(rows) * sizeof(*answer->keys));
	for (int row = 0; row < pc_pq.ntuples(rows); row++)
		answer->keys[row] = (struct pc_fleet_row_keys){
			.id = pc_fleet_number(rows, row, PC_ROW_ID),
			.time = pc_fleet_row_time(rows, row),
			.seq = pc_fleet_number(rows, row, PC_ROW_SEQ),
			.keys.subject = pc_fleet_text(rows, row, PC_ROW_SUBJECT),
			.keys.object = pc_fleet_number(rows, row, PC_ROW_OBJECT),
			.keys.writer = pc_fleet_number(rows, row, PC_ROW_WRITER),
			.kind = (pc_kinds)1 << (pc_fleet_number(rows, row, PC_ROW_KIND) & 63),
			.has_other_writers = pc_fleet_text(rows, row, PC_ROW_OTHER_WRITERS),
		};
}

static bool matches(const struct pc_fleet_row_keys *row, const struct pc_scan_filter *f)
{
	return (row->kind & f->kinds) && row->id > f->after && row->id <= f->last &&
	       row->time >= f->since && row->time <= f->until &&
	       (!f->keys.object || row->keys.object == f->keys.object) &&
	       (!f->keys.writer || row->keys.writer == f->keys.writer || row->has_other_writers) &&
	       (!f->keys.subject ||
		(row->keys.subject && !strcmp(row->keys.subject, f->keys.subject)));
}

struct sorting {
	const struct pc_fleet_row_keys *keys;
	const struct pc_scan_filter *filter;
};

static int by_filter(const void *one, const void *other, void *context)
{
	const struct sorting *s = context;
	const struct pc_fleet_row_keys *a = &s->keys[*(const int *)one],
				       *b = &s->keys[*(const int *)other];
	bool is_later = a->id > b->id;

	if (s->filter->order == PC_BY_TIME && a->time != b->time)
		is_later = a->time > b->time;
	else if (s->filter->order == PC_BY_SEQ && a->seq != b->seq)
		is_later = a->seq > b->seq;
	return is_later != s->filter->backwards ? 1 : -1;
}

static struct pc_fleet_seen_event *place_of(struct pc_fleet_record *r, int64_t id)
{
	return &r->seen[((uint64_t)id + ((uint64_t)id >> PC_FLEET_ID_BITS) * 1021) %
			PC_COUNT(r->seen)];
}

void pc_fleet_page_note_event(struct pc_fleet_record *r, const struct pc_event_row *event)
{
	*place_of(r, event->position) =
		(struct pc_fleet_seen_event){ event->position, event->session };
}

static uint64_t session_of(struct pc_fleet_record *r, const struct pc_scan_filter *f)
{
	const struct pc_fleet_seen_event *seen = place_of(r, f->last);

	return f->session ?: f->last - 1 == f->after && seen->id == f->last ? seen->session : 0;
}

/* For some types of event, the server goes through all of the session's anyway. */
static bool is_broad(const struct pc_scan_filter *f)
{
	return (f->kinds & PC_KINDS_QUIET) && ~f->kinds && !f->after && !f->keys.subject &&
	       !f->keys.object && !f->keys.writer;
}

int pc_fleet_page_from_session(struct pc_fleet_record *r, const struct pc_scan_filter *f,
			       struct pc_fleet_page *page)
{
	uint64_t session = session_of(r, f);
	uint8_t *asks = &r->asks[session % PC_COUNT(r->asks)];
	struct pc_fleet_params params = { 0 };
	int count;

	if (!session || f->sessions || f->or_below)
		return false;
	if (is_broad(f))
		*asks = ASKS_BEFORE;
	if (*asks < ASKS_BEFORE) {
		++*asks;
		return false;
	}
	pc_fleet_add_number(&params, r->infers);
	pc_fleet_add_number(&params, 0);
	pc_fleet_add_number(&params, (int64_t)session);
	pc_fleet_add_number(&params, EVENTS_MAX);
	PC_TRY(pc_fleet_record_ask(r, WHOLE_SESSION, &params, &page->answer));
	count = pc_pq.ntuples(page->answer->rows);
	if (!count || count == EVENTS_MAX) {
		pc_fleet_page_clear(page);
		return false;
	}
	if (!page->answer->keys)
		find_keys(page->answer);
	for (int row = 0; row < count; row++)
		if (matches(&page->answer->keys[row], f))
			pc_vec_push(&page->order, row);
	if (page->order.len)
		qsort_r(page->order.items, page->order.len, sizeof(int), by_filter,
			&(struct sorting){ page->answer->keys, f });
	page->is_last = true;
	return true;
}
