// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Blocks are in the order of arrival, and so only nearly in that of time. Each block that may have
 * a match comes with a bound: none of its events is further ahead in the scan's order than that.
 * Blocks are opened in the order of their bounds, and their matches wait in a heap until no block
 * that is still closed could have an earlier one.
 */
#include "store/scan.h"

#include "base/heap.h"
#include "base/text.h"
#include "store/block_index.h"
#include "store/blocks.h"
#include "store/co_writers.h"
#include "store/older_events.h"
#include "store/remote.h"

#define FIRST_PAGE 32 /* of blocks */
#define PAGE_GROWTH 16

/* A place in the scan's order. Going backwards, both numbers have their bits inverted. */
struct place {
	int64_t value, id;
};

struct pc_scan {
	struct pc_store *store;
	struct pc_scan_filter filter;
	PC_VEC(uint64_t) sessions;	 /* in order */
	char *session_list, *block_list; /* JSON arrays, or NULL for any */
	char *sql;

	PC_VEC(struct place) page; /* of bounds, each with a block's number */
	size_t opened;		   /* of those */
	int64_t page_size;	   /* 0 after the last */

	PC_VEC(struct place) heap;
	struct place reached;
	struct pc_block *block; /* that holds the event at hand */
	const struct pc_block_event *event;

	void *remote; /* the scan that does the work, in a remote store */
};

static bool precedes(const struct place *one, const struct place *other)
{
	return one->value != other->value ? one->value < other->value : one->id < other->id;
}

static int64_t turn(const struct pc_scan *scan, int64_t number)
{
	return scan->filter.backwards ? ~number : number;
}

static int compare_ids(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static bool has_keys(const struct pc_scan_filter *filter)
{
	return filter->keys.subject || filter->keys.object || filter->keys.writer;
}

static bool subject_matches(const struct pc_scan_filter *filter, const char *subject)
{
	size_t len = strlen(filter->keys.subject);

	return subject && !strncmp(subject, filter->keys.subject, len) &&
	       (!subject[len] || (filter->or_below && subject[len] == '/'));
}

static bool matches(const struct pc_scan *scan, const struct pc_block_event *event)
{
	const struct pc_scan_filter *f = &scan->filter;
	const struct pc_event_row *row = &event->row;

	return (event->kind & f->kinds) && (!f->session || row->session == f->session) &&
	       row->position > f->after && row->position <= f->last && row->time >= f->since &&
	       row->time <= f->until && (!f->keys.object || event->keys.object == f->keys.object) &&
	       (!f->keys.writer || event->keys.writer == f->keys.writer) &&
	       (!f->keys.subject || subject_matches(f, event->keys.subject)) &&
	       (!f->sessions || bsearch(&row->session, scan->sessions.items, scan->sessions.len,
					sizeof(uint64_t), compare_ids));
}

static void add_match(int64_t value, int64_t id, void *context)
{
	struct pc_scan *scan = context;

	pc_heap_push(&scan->heap, precedes, (struct place){ turn(scan, value), turn(scan, id) });
}

static int open_block(struct pc_scan *scan, int64_t number)
{
	enum pc_event_order order = scan->filter.order;
	__block struct pc_block *block = NULL;

	PC_TRY(pc_blocks_get(scan->store, number, true, &block));
	if (block && has_keys(&scan->filter))
		pc_block_find_keys(block);
	for (size_t i = 0; block && i < block->count; i++) {
		const struct pc_event_row *row = &block->events[i].row;

		if (matches(scan, &block->events[i]))
			add_match(order == PC_BY_TIME ? row->time :
				  order == PC_BY_SEQ  ? (int64_t)row->seq :
							row->position,
				  row->position, scan);
	}
	return 0;
}

/* Only constants go into the text. */
static char *page_sql(const struct pc_scan *scan)
{
	static const struct {
		const char *bound, *order;
	} orders[][2] = {
		[PC_BY_TIME] = { { "earliest", "earliest, block" },
				 { "~latest", "latest DESC, block" } },
		[PC_BY_SEQ] = { { "first_seq", "first_seq, block" },
				{ "~last_seq", "last_seq DESC, block" } },
		[PC_BY_ARRIVAL] = { { "block * ?11", "block" },
				    { "-(block + 1) * ?11", "block DESC" } },
	};
	const struct pc_scan_filter *f = &scan->filter;
	bool by_number = f->order == PC_BY_ARRIVAL || scan->block_list || scan->session_list;

	return pc_format(
		"SELECT %s AS bound, block FROM %s block >= ?2 AND block < ?3 AND kinds & ?4"
		" AND latest >= ?5 AND earliest <= ?6%s%s AND (bound, block) > (?9, ?10)"
		" ORDER BY %s LIMIT ?12",
		orders[f->order][f->backwards].bound,
		f->session ? "session_blocks WHERE session = ?1 AND" :
		by_number  ? "blocks NOT INDEXED WHERE" :
			     "blocks INDEXED BY blocks_by_time WHERE",
		scan->block_list ? " AND block IN (SELECT value FROM json_each(?7))" : "",
		scan->session_list && !f->session ?
			" AND block IN (SELECT block FROM json_each(?8) CROSS JOIN session_blocks"
			" ON session = value AND block >= ?2)" :
			"",
		orders[f->order][f->backwards].order);
}

static int read_page(struct pc_scan *scan)
{
	const struct pc_scan_filter *f = &scan->filter;
	struct place after =
		scan->page.len ? scan->page.items[scan->page.len - 1] : (struct place){ INT64_MIN };
	__kept_statement sqlite3_stmt *rows = NULL;
	int result;

	PC_TRY(pc_db_reuse(scan->store, &rows, scan->sql, "iiiiiittiiii", f->session,
			   f->after >> PC_BLOCK_BITS, f->last >> PC_BLOCK_BITS, f->kinds, f->since,
			   f->until, scan->block_list, scan->session_list, after.value, after.id,
			   (int64_t)PC_BLOCK_EVENTS, scan->page_size));
	scan->page.len = scan->opened = 0;
	while ((result = pc_db_step(scan->store, rows)) > 0)
		pc_vec_push(&scan->page, (struct place){ sqlite3_column_int64(rows, 0),
							 sqlite3_column_int64(rows, 1) });
	scan->page_size =
		(int64_t)scan->page.len < scan->page_size ? 0 : scan->page_size * PAGE_GROWTH;
	return result;
}

/* Opens blocks until the heap's first is the first of all. */
static int settle(struct pc_scan *scan)
{
	for (;;) {
		if (scan->opened == scan->page.len && scan->page_size)
			PC_TRY(read_page(scan));
		if (scan->opened == scan->page.len ||
		    (scan->heap.len &&
		     scan->heap.items[0].value < scan->page.items[scan->opened].value))
			return 0;
		PC_TRY(open_block(scan, scan->page.items[scan->opened++].id));
	}
}

/* Puts the wanted writer in a summed read. If it then fails the filter, no event is left. */
static int name_writer(struct pc_scan *scan)
{
	int64_t id = scan->event->row.position;
	__block struct pc_block *renamed = NULL;

	if (pc_scan_keys(scan)->writer == scan->filter.keys.writer)
		return 0;
	renamed = pc_block_new(id >> PC_BLOCK_BITS);
	PC_TRY(pc_db_rename_summed_read(scan->store, &scan->event->row, scan->filter.keys.writer,
					renamed));
	pc_block_find_keys(renamed);
	pc_block_release(scan->block);
	scan->block = pc_take(renamed);
	scan->event = matches(scan, scan->block->events) ? scan->block->events : NULL;
	return 0;
}

static int pass_on(const struct pc_scan *scan, int found, const struct pc_event_row **event)
{
	*event = found > 0 ? &scan->event->row : NULL;
	return found;
}

int pc_scan_go_to(struct pc_scan *scan, int64_t id, const struct pc_event_row **event)
{
	enum {
		CACHED,
		OLDER,
		FRESH
	};
	int64_t number = id >> PC_BLOCK_BITS;

	if (scan->remote)
		return pass_on(scan,
			       scan->store->remote->scan_go_to(scan->remote, id, &scan->event),
			       event);
	scan->event = scan->block && scan->block->number == number ?
			      pc_block_event(scan->block, id) :
			      NULL;
	/* An older event may have been moved into its block since the scan began. */
	for (int source = CACHED; !scan->event && source <= FRESH; source++) {
		pc_block_release(pc_take(scan->block));
		PC_TRY(source == OLDER ?
			       pc_older_events_get(scan->store, id, &scan->block) :
			       pc_blocks_get(scan->store, number, source == FRESH, &scan->block));
		scan->event = scan->block ? pc_block_event(scan->block, id) : NULL;
	}
	if (scan->event && scan->filter.keys.writer)
		PC_TRY(name_writer(scan));
	return pass_on(scan, scan->event != NULL, event);
}

int pc_scan_next(struct pc_scan *scan, const struct pc_event_row **event)
{
	int found = 0;

	if (scan->remote)
		return pass_on(scan, scan->store->remote->scan_next(scan->remote, &scan->event),
			       event);
	while (!found) {
		struct place next;

		PC_TRY(settle(scan));
		if (!scan->heap.len)
			return 0;
		next = pc_heap_pop(&scan->heap, precedes);
		if (!precedes(&scan->reached, &next)) /* a block that has changed can come twice */
			continue;
		scan->reached = next;
		found = pc_scan_go_to(scan, turn(scan, next.id), event);
	}
	return found;
}

const struct pc_event_keys *pc_scan_keys(struct pc_scan *scan)
{
	if (scan->block)
		pc_block_find_keys(scan->block);
	return &scan->event->keys;
}

size_t pc_scan_size(const struct pc_scan *scan)
{
	size_t len = scan->event->row.fields.len, compressed = scan->block->compressed.len;

	return compressed ? len * compressed / scan->block->plain.len : len;
}

static int search_index(struct pc_scan *scan)
{
	const struct pc_scan_filter *f = &scan->filter;
	int64_t first = f->after >> PC_BLOCK_BITS, last = f->last >> PC_BLOCK_BITS;
	json_auto_t *blocks = json_array();

	if (f->session) {
		PC_TRY(pc_db_number(scan->store, &first,
				    "SELECT min(block) FROM session_blocks WHERE session = ?", "i",
				    f->session));
		PC_TRY(pc_db_number(scan->store, &last,
				    "SELECT max(block) FROM session_blocks WHERE session = ?", "i",
				    f->session));
	}
	PC_TRY(pc_block_index_search(scan->store, &f->keys, f->or_below, first, last, blocks));
	scan->block_list = pc_json_dump(blocks);
	return 0;
}

static int find_summed_reads(struct pc_scan *scan)
{
	const struct pc_scan_filter *f = &scan->filter;
	__kept_statement sqlite3_stmt *rows = NULL;
	int result;

	PC_TRY(pc_db_reuse(
		scan->store, &rows,
		f->session ?
			"SELECT r.time, r.event FROM summed_reads r CROSS JOIN co_writers w INDEXED BY co_writers_by_writer"
			" WHERE " PC_DB_SUMMED " AND w.writer = ? AND r.reader = ?" :
			"SELECT r.time, r.event FROM " PC_DB_SUMMED_BY_WRITER " AND w.writer = ?",
		"ii", f->keys.writer, f->session));
	while ((result = pc_db_step(scan->store, rows)) > 0)
		add_match(sqlite3_column_int64(rows, f->order != PC_BY_TIME),
			  sqlite3_column_int64(rows, 1), scan);
	return result;
}

static void list_sessions(struct pc_scan *scan, const json_t *ids)
{
	pc_vec_push(&scan->sessions, 0); /* which no session has, and keeps it from being empty */
	for (size_t i = 0; i < json_array_size(ids); i++)
		pc_vec_push(&scan->sessions, (uint64_t)json_integer_value(json_array_get(ids, i)));
	qsort(scan->sessions.items, scan->sessions.len, sizeof(uint64_t), compare_ids);
	scan->session_list = pc_json_dump(ids);
}

/* The last block may still grow, and its bounds with it, so it is opened at once. */
static int begin(struct pc_scan *scan)
{
	struct pc_scan_filter *f = &scan->filter;

	if (f->sessions)
		list_sessions(scan, f->sessions);
	PC_TRY(pc_older_events_find(scan->store, f, scan->session_list, add_match, scan));
	if (f->keys.writer)
		PC_TRY(find_summed_reads(scan));
	PC_TRY(open_block(scan, f->last >> PC_BLOCK_BITS));
	if ((f->after + 1) >> PC_BLOCK_BITS == f->last >> PC_BLOCK_BITS)
		return 0;
	if (has_keys(f))
		PC_TRY(search_index(scan));
	scan->sql = page_sql(scan);
	scan->page_size = FIRST_PAGE;
	return 0;
}

int pc_scan_new(struct pc_store *store, const struct pc_scan_filter *filter, struct pc_scan **scan)
{
	__scan struct pc_scan *s = pc_alloc(sizeof(*s));

	*s = (struct pc_scan){ store, *filter, .reached = { INT64_MIN, INT64_MIN } };
	s->filter.kinds = filter->kinds ?: ~(pc_kinds)0;
	s->filter.since = filter->since ?: INT64_MIN;
	s->filter.until = filter->until ?: INT64_MAX;
	if (!filter->last)
		PC_TRY(pc_store_get_cursor(store, &s->filter.last));
	if (store->remote)
		s->remote = store->remote->scan_new(store->remote, &s->filter);
	else if (s->filter.last > s->filter.after)
		PC_TRY(begin(s));
	*scan = pc_take(s);
	return 0;
}

void pc_scan_free(struct pc_scan *scan)
{
	if (!scan)
		return;
	if (scan->remote)
		scan->store->remote->scan_free(scan->remote);
	pc_block_release(scan->block);
	free(scan->heap.items);
	free(scan->page.items);
	free(scan->sql);
	free(scan->block_list);
	free(scan->session_list);
	free(scan->sessions.items);
	free(scan);
}

int pc_scan_each(struct pc_store *store, const struct pc_scan_filter *filter,
		 pc_event_visitor *visit, void *context)
{
	__scan struct pc_scan *scan = NULL;
	const struct pc_event_row *event;
	int result;

	PC_TRY(pc_scan_new(store, filter, &scan));
	for (int64_t left = filter->needed ?: INT64_MAX; left; left--) {
		result = pc_scan_next(scan, &event);
		if (result <= 0)
			return result;
		PC_TRY(visit(event, context));
	}
	return 0;
}
