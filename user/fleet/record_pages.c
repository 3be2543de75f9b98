// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/record_pages.h"

#include "base/clock.h"

#define FIRST_PAGE 1024
#define PAGE_GROWTH 8
#define PAGE_MAX 65536
#define REACH_MAX (365 * PC_SECONDS_A_DAY * PC_SECOND)
#define COMMON 20000 /* events of one subject */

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

int64_t pc_fleet_row_time(const PGresult *rows, int row)
{
	uint64_t microseconds =
		pc_fleet_number(rows, row, PC_ROW_TIME) + PC_FLEET_EPOCH_MICROSECONDS;

	return (int64_t)(microseconds * 1000 + pc_fleet_number(rows, row, PC_ROW_NANOSECONDS));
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
static void add_subject(struct query *q, const struct pc_scan_filter *f, bool by_index)
{
	int n = pc_fleet_add_text(&q->params, f->keys.subject);

	add(q, " AND (subject = $%d", n);
	if (f->or_below)
		add(q, " OR starts_with(subject, $%d || '/')", n);
	add(q, ")");
	if (by_index && f->or_below)
		add(q,
		    " AND left(subject, 200) BETWEEN left($%1$d, 200) AND left($%1$d || '0', 200)",
		    n);
	else if (by_index)
		add(q, " AND left(subject, 200) = left($%d, 200)", n);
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
static void add_continuation(struct query *q, const struct pc_scan_filter *f, const PGresult *rows)
{
	int last = pc_pq.ntuples(rows) - 1, first = q->params.count + 1;
	char sign = f->backwards ? '<' : '>';

	number(q, pc_fleet_number(rows, last, PC_ROW_ID));
	if (f->order == PC_BY_ARRIVAL) {
		add(q, " AND id %c $%d", sign, first);
	} else if (f->order == PC_BY_SEQ) {
		add(q, " AND (seq, id) %c ($%d, $%d)", sign,
		    number(q, pc_fleet_number(rows, last, PC_ROW_SEQ)), first);
	} else {
		add(q,
		    " AND time %1$c= time_of($%2$d) AND (time, nanoseconds, id) %1$c (time_of($%2$d), $%2$d %% 1000, $%3$d)",
		    sign, number(q, pc_fleet_row_time(rows, last)), first);
	}
}

/*
 * With a limit, the planner would go through all events in their order and hope for matches. OFFSET
 * 0 has it find them first, unless the index that finds them has that order too.
 */
static bool finds_first(const struct pc_scan_filter *f, const struct pc_fleet_page *page)
{
	return (f->keys.subject && !page->has_common_subject) || f->keys.object || f->keys.writer ||
	       (f->session && f->order != PC_BY_TIME) || (!f->after && f->sessions);
}

static void build(struct query *q, const struct pc_scan_filter *f, const struct pc_fleet_page *page)
{
	const char *way = f->backwards ? " DESC" : "";

	number(q, (int64_t)f->keys.writer);
	number(q, page->size);
	add(q, "SELECT " PC_FLEET_ROW " FROM (SELECT * FROM ");
	if (f->keys.writer && !f->session)
		add(q, "events_from($2, $1 > 0) WHERE true");
	else if (f->keys.writer)
		add(q, "events_between($2, $%d, $1 > 0) WHERE true",
		    number(q, (int64_t)f->session));
	else
		add(q, "event_rows WHERE true");
	if (f->keys.subject)
		add_subject(q, f, !page->has_common_subject);
	add_conditions(q, f);
	if (page->answer)
		add_continuation(q, f, page->answer->rows);
	add(q, "%s) e ORDER BY ", finds_first(f, page) ? " OFFSET 0" : "");
	if (f->order == PC_BY_TIME)
		add(q, "time%1$s, nanoseconds%1$s, ", way);
	else if (f->order == PC_BY_SEQ)
		add(q, "seq%s, ", way);
	add(q, "id%s LIMIT $3", way);
}

static int ask(struct pc_fleet_record *r, const struct pc_scan_filter *f,
	       const struct pc_fleet_page *page, struct pc_fleet_answer **answer)
{
	__cleanup(clear_query) struct query q = { 0 };

	number(&q, r->infers);
	build(&q, f, page);
	return pc_fleet_record_ask(r, pc_buffer_text(&q.sql), &q.params, answer);
}

/*
 * To find all the rest first, for each page of a long scan, would take quadratic time. So this
 * looks only twice as far ahead as the last page reached, and gives an answer only if that fills a
 * page.
 */
static int ask_nearby(struct pc_fleet_record *r, const struct pc_scan_filter *f,
		      const struct pc_fleet_page *page, struct pc_fleet_answer **answer)
{
	int64_t first = pc_fleet_row_time(page->answer->rows, 0),
		last = pc_fleet_row_time(page->answer->rows, PAGE_MAX - 1);
	struct pc_scan_filter nearby = *f;

	nearby.until = MIN(f->until, last + 2 * MIN(last - first, REACH_MAX));
	PC_TRY(ask(r, &nearby, page, answer));
	if (pc_pq.ntuples((*answer)->rows) < PAGE_MAX)
		pc_fleet_answer_release(pc_take(*answer));
	return 0;
}

int pc_fleet_page_next(struct pc_fleet_record *r, const struct pc_scan_filter *f,
		       struct pc_fleet_page *page)
{
	struct pc_fleet_answer *answer = NULL;

	if (page->order.len == PAGE_MAX && f->order == PC_BY_TIME && !f->backwards &&
	    finds_first(f, page))
		PC_TRY(ask_nearby(r, f, page, &answer));
	page->size = page->size ? MIN(page->size * PAGE_GROWTH, PAGE_MAX) : FIRST_PAGE;
	PC_TRY(answer ? 0 : ask(r, f, page, &answer));
	pc_fleet_answer_release(page->answer);
	page->answer = answer;
	page->order.len = 0;
	for (int row = 0; row < pc_pq.ntuples(answer->rows); row++)
		pc_vec_push(&page->order, row);
	page->is_last = (int64_t)page->order.len < page->size;
	return 0;
}

/* For a subject that most events have, a filtered scan in order beats sorting every match. */
static int weigh_subject(struct pc_fleet_record *r, const struct pc_scan_filter *f,
			 struct pc_fleet_page *page)
{
	__cleanup(clear_query) struct query q = { 0 };
	struct pc_fleet_answer *answer = NULL;

	add(&q, "SELECT count(*) FROM (SELECT FROM (SELECT FROM event_rows WHERE true");
	add_subject(&q, f, true);
	add(&q, " OFFSET 0) e LIMIT %d) few", COMMON);
	PC_TRY(pc_fleet_record_ask(r, pc_buffer_text(&q.sql), &q.params, &answer));
	page->has_common_subject = pc_fleet_number(answer->rows, 0, 0) == COMMON;
	pc_fleet_answer_release(answer);
	return 0;
}

int pc_fleet_page_first(struct pc_fleet_record *r, const struct pc_scan_filter *f,
			struct pc_fleet_page *page)
{
	int is_made;

	pc_fleet_page_clear(page);
	PC_TRY(is_made = pc_fleet_page_from_session(r, f, page));
	if (is_made)
		return 0;
	PC_TRY(f->keys.subject && !f->session && !f->after ? weigh_subject(r, f, page) : 0);
	return pc_fleet_page_next(r, f, page);
}

void pc_fleet_page_clear(struct pc_fleet_page *page)
{
	pc_fleet_answer_release(page->answer);
	free(page->order.items);
	*page = (struct pc_fleet_page){ 0 };
}
