// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/record.h"

#include <zlib.h>

#include "base/clock.h"
#include "fleet/record_parts.h"
#include "store/import.h"

#define KEPT_BYTES_MAX (128 << 20)
#define LOOK (100 * PC_MILLISECOND)
#define NODES_MAX (1 << 24)

static size_t size_of(const struct pc_fleet_answer *answer)
{
	return answer ? pc_pq.resultMemorySize(answer->rows) : 0;
}

void pc_fleet_answer_release(struct pc_fleet_answer *answer)
{
	if (!answer || --answer->users)
		return;
	pc_fleet_rows_clear(&answer->rows);
	free(answer->keys);
	free(answer->question);
	free(answer);
}

static void forget_answers(struct pc_fleet_record *r)
{
	for (size_t i = 0; i < PC_COUNT(r->answers); i++)
		pc_fleet_answer_release(pc_take(r->answers[i]));
	memset(r->asks, 0, sizeof(r->asks));
	r->answer_bytes = 0;
}

static char *question_of(const char *sql, const struct pc_fleet_params *params)
{
	pc_buffer text = { 0 };

	pc_buffer_add_text(&text, sql);
	for (int i = 0; i < params->count; i++) {
		const char *value = params->formats[i] ? "" : params->values[i];

		pc_buffer_add_text(&text, " ");
		pc_buffer_add_number(&text, (int64_t)(*value ? strlen(value) : params->numbers[i]));
		pc_buffer_add_text(&text, ":");
		pc_buffer_add_text(&text, value);
	}
	pc_buffer_text(&text);
	return text.items;
}

int pc_fleet_record_ask(struct pc_fleet_record *r, const char *sql,
			const struct pc_fleet_params *params, struct pc_fleet_answer **answer)
{
	__free char *question = question_of(sql, params);
	struct pc_fleet_answer **place =
		&r->answers[crc32_z(0, (uint8_t *)question, strlen(question)) %
			    PC_COUNT(r->answers)];
	PGresult *rows = NULL;

	if (!*place || strcmp((*place)->question, question) != 0) {
		PC_TRY(pc_fleet_query(r->fleet, &rows, sql, params));
		if (r->answer_bytes > KEPT_BYTES_MAX)
			forget_answers(r);
		r->answer_bytes -= size_of(*place);
		pc_fleet_answer_release(*place);
		*place = pc_alloc(sizeof(**place));
		**place = (struct pc_fleet_answer){ pc_take(question), rows, .users = 1 };
		r->answer_bytes += size_of(*place);
	}
	(*place)->users++;
	*answer = *place;
	return 0;
}

static void free_record(struct pc_remote *remote)
{
	struct pc_fleet_record *r = (struct pc_fleet_record *)remote;

	forget_answers(r);
	pc_fleet_free(r->fleet);
	json_decref(r->alias_ids);
	free(r->aliases.items);
	free(r->last_ids.items);
	free(r);
}

static int read_nodes(struct pc_fleet_record *r, PGresult **nodes)
{
	return pc_fleet_query(
		r->fleet, nodes,
		"SELECT last_id, silent AND NOT removed, name FROM node_states ORDER BY name",
		&(struct pc_fleet_params){ 0 });
}

static int64_t *last_id_beside(struct pc_fleet_record *r, int64_t id)
{
	size_t number = (uint64_t)id >> PC_FLEET_ID_BITS & (NODES_MAX - 1);

	while (r->last_ids.len <= number) {
		int64_t first = (int64_t)r->last_ids.len << PC_FLEET_ID_BITS;

		pc_vec_push(&r->last_ids, first);
	}
	return &r->last_ids.items[number];
}

/* What a silent node has done since is missing, and could be what the reader is looking for. */
static int look_at_nodes(struct pc_fleet_record *r)
{
	__rows PGresult *nodes = NULL;
	const char *silent = NULL;
	int count = 0;

	PC_TRY(read_nodes(r, &nodes));
	for (int i = 0; i < pc_pq.ntuples(nodes); i++) {
		*last_id_beside(r, pc_fleet_number(nodes, i, 0)) = pc_fleet_number(nodes, i, 0);
		if (pc_fleet_number(nodes, i, 1) && !count++)
			silent = pc_fleet_text(nodes, i, 2);
	}
	if (count)
		pc_say("warning: the newest events of %s%s may be missing; see 'portcullis fleet status'",
		       silent, count > 1 ? " and other silent nodes" : "");
	return 0;
}

static int take_horizon(struct pc_fleet_record *r)
{
	json_auto_t *horizon = NULL;

	PC_TRY(pc_fleet_call(r->fleet, &horizon,
			     "SELECT to_jsonb(nanoseconds_of(horizon)) FROM settings", ""));
	return pc_db_run(r->store, "UPDATE settings SET horizon = ?", "i",
			 (int64_t)json_integer_value(horizon));
}

int pc_fleet_record_open(struct pc_fleet *fleet, bool infers, struct pc_store **store)
{
	__fleet struct pc_fleet *owned = fleet;
	__store struct pc_store *s = NULL;
	struct pc_fleet_record *r;

	PC_TRY(pc_store_open_scratch(&s));
	r = pc_alloc(sizeof(*r));
	r->remote = (struct pc_remote){ .free = free_record, .cursor = INT64_MAX };
	r->store = s;
	r->fleet = pc_take(owned);
	r->infers = infers;
	r->alias_ids = json_object();
	s->remote = &r->remote;
	pc_fleet_add_scans(r);
	PC_TRY(pc_fleet_add_tables(r));
	PC_TRY(look_at_nodes(r));
	PC_TRY(take_horizon(r));
	*store = pc_take(s);
	return 0;
}

struct pc_fleet *pc_fleet_of(const struct pc_store *store)
{
	return store && store->remote ? ((struct pc_fleet_record *)store->remote)->fleet : NULL;
}

struct following {
	struct pc_fleet_record *record;
	pc_event_visitor *visit;
	void *context;
	int64_t reached;
};

static int visit_and_note(const struct pc_event_row *event, void *context)
{
	struct following *f = context;

	PC_TRY(f->visit(event, f->context));
	f->reached = event->position;
	return 0;
}

/*
 * After a fail-over a node's count can go back. It then sends the same events, under the same ids.
 */
static int visit_news(struct following *f, struct pc_event_query *query)
{
	struct pc_fleet_record *r = f->record;
	__rows PGresult *nodes = NULL;

	PC_TRY(read_nodes(r, &nodes));
	forget_answers(r);
	for (int i = 0; i < pc_pq.ntuples(nodes); i++) {
		int64_t now = pc_fleet_number(nodes, i, 0), *last = last_id_beside(r, now);
		int result;

		if (now <= *last)
			continue;
		f->reached = query->cursor = *last;
		r->remote.cursor = *last = now;
		result = pc_store_query_events(r->store, query, visit_and_note, f);
		*last = result ? f->reached : now;
		PC_TRY(result);
	}
	return 0;
}

int pc_fleet_record_follow(struct pc_store *store, struct pc_event_query *query,
			   pc_event_visitor *visit, void *context)
{
	struct following f = { (struct pc_fleet_record *)store->remote, visit, context };

	query->order = PC_BY_ARRIVAL;
	for (int before = 0;; pc_clock_sleep(LOOK)) {
		int result = visit_news(&f, query);

		if (result && result != -ENOTCONN)
			return result;
		if (result && !before)
			pc_say("warning: %s; trying again", pc_error_message());
		before = result;
	}
}
