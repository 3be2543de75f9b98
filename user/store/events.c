// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/events.h"

#include <fnmatch.h>

#include "store/blocks.h"
#include "store/older_events.h"
#include "store/remote.h"

static int add_event(struct pc_store *store, const struct pc_event_row *event)
{
	int is_shared = pc_older_events_are_shared(store);
	int64_t id = 0;

	PC_TRY(is_shared);
	PC_TRY((is_shared ? pc_older_events_add : pc_blocks_append)(store, event, &id));
	store->room -= (int64_t)event->fields.len; /* which is all that it takes, at worst */
	return pc_db_sum_up(store, event, id);
}

int pc_store_add_event(struct pc_store *store, const struct pc_event_row *event)
{
	if (!sqlite3_get_autocommit(store->db))
		return add_event(store, event);
	PC_TRY(pc_store_begin(store, true));
	return pc_store_end(store, add_event(store, event));
}

int pc_store_add_json_event(struct pc_store *store, const struct pc_event_row *event,
			    const json_t *fields)
{
	struct pc_event_row whole = *event;
	__vec pc_buffer packed = { 0 };

	pc_pack_object(&packed, fields);
	whole.fields = pc_packed_in(&packed);
	return pc_store_add_event(store, &whole);
}

static int compare_ids(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

int pc_db_remove_events(struct pc_store *store, int64_t *ids, size_t count)
{
	if (!count)
		return 0;
	qsort(ids, count, sizeof(*ids), compare_ids);
	PC_TRY(pc_older_events_remove(store, ids, count));
	return pc_blocks_remove(store, ids, count);
}

/* Older events are moved from the newest down, so one that is moved meanwhile is not missed. */
int pc_store_get_cursor(struct pc_store *store, int64_t *cursor)
{
	int64_t older, newer;

	if (store->remote) {
		*cursor = store->remote->cursor;
		return 0;
	}
	PC_TRY(pc_older_events_last_id(store, &older));
	PC_TRY(pc_blocks_last_id(store, &newer));
	*cursor = MAX(older, newer);
	return 0;
}

int pc_store_find_event(struct pc_store *store, uint64_t session, uint64_t seq, int64_t after,
			int64_t *position)
{
	return pc_db_number(
		store, position,
		"SELECT id FROM all_events WHERE id > ? AND session = ? AND seq = ? ORDER BY id LIMIT 1",
		"iii", after, session, seq);
}

#define NAMED_MAX 256

struct named_session {
	uint64_t id;
	char *name, *node, *tags;
};

struct reading {
	struct pc_store *store;
	const struct pc_event_query *query;
	pc_event_visitor *visit;
	void *context;
	struct named_session *sessions; /* each has one place, by its id */
};

static void clear_session(struct named_session *session)
{
	free(session->name);
	free(session->node);
	free(session->tags);
}

static void clear_reading(struct reading *r)
{
	for (size_t i = 0; r->sessions && i < NAMED_MAX; i++)
		clear_session(&r->sessions[i]);
	free(r->sessions);
}

static int read_session(struct pc_store *store, uint64_t id, struct named_session *session)
{
	__kept_statement sqlite3_stmt *row = NULL;

	PC_TRY(pc_db_reuse(store, &row, "SELECT name, node, labels FROM sessions WHERE id = ?", "i",
			   id));
	PC_TRY(pc_db_step(store, row));
	clear_session(session);
	*session = (struct named_session){ id, pc_strdup(pc_db_text(row, 0)),
					   pc_strdup(pc_db_text(row, 1)),
					   pc_strdup(pc_db_text(row, 2)) };
	return 0;
}

static bool is_among(const json_t *words, const char *word)
{
	for (size_t i = 0; word && i < json_array_size(words); i++)
		if (!strcmp(json_string_value(json_array_get(words, i)) ?: "", word))
			return true;
	return !words;
}

static bool is_for_host(const char *host, const struct pc_event_row *event)
{
	return *host == '*' ? !fnmatch(host, pc_event_keys_of(event->fields).subject ?: "", 0) :
			      pc_packed_is(event->fields, "addr", host);
}

/* This is what a scan's filter cannot say. */
static bool passes(const struct pc_event_query *q, const struct pc_event_row *event)
{
	return is_among(q->verdicts, event->verdict) &&
	       (!q->host || q->host_is_exact_name || is_for_host(q->host, event)) &&
	       (!q->path || (pc_packed_has(event->fields, "path") &&
			     !pc_packed_get(event->fields, "method").key)) &&
	       (!q->volumes || is_among(q->volumes, pc_packed_string(event->fields, "volume")));
}

static int visit_if_passes(const struct pc_event_row *event, void *context)
{
	struct pc_event_row named = *event;
	struct named_session *session;
	struct reading *r = context;

	if (!passes(r->query, event))
		return 0;
	r->sessions = r->sessions ?: pc_alloc(NAMED_MAX * sizeof(*session));
	session = &r->sessions[event->session % NAMED_MAX];
	if (!session->name || session->id != event->session)
		PC_TRY(read_session(r->store, event->session, session));
	named.session_name = session->name;
	named.node = session->node;
	named.tags = session->tags;
	return r->visit(&named, r->context);
}

static struct pc_scan_filter filter_of(const struct pc_event_query *q)
{
	bool by_path = q->path && strcmp(q->path, ".") != 0;
	struct pc_scan_filter filter = {
		.session = q->session,
		.kinds = q->types ? 0 : ~(pc_kinds)0,
		.keys.subject = by_path		      ? q->path :
				q->host_is_exact_name ? q->host :
							NULL,
		.or_below = by_path,
		.after = q->cursor,
		.since = q->since,
		.until = q->until,
		.order = q->order,
	};

	for (size_t i = 0; i < json_array_size(q->types); i++)
		filter.kinds |= pc_kinds_named(json_string_value(json_array_get(q->types, i)));
	filter.kinds &= q->alerts_only ? PC_KINDS_ALERTS : ~(pc_kinds)0;
	filter.kinds &= q->host ? pc_kinds_with(PC_HAS_HOST) : ~(pc_kinds)0;
	return filter;
}

/* They are found from the end, and then fetched from the first of them. */
static int visit_last(struct reading *r, struct pc_scan_filter filter)
{
	const struct pc_event_query *q = r->query;
	__vec PC_VEC(int64_t) ids = { 0 };
	__scan struct pc_scan *scan = NULL;
	const struct pc_event_row *event;
	int result = 0;

	filter.backwards = true;
	if (!q->verdicts && !q->host && !q->path && q->last < INT64_MAX)
		filter.needed = (int64_t)q->last;
	PC_TRY(pc_scan_new(r->store, &filter, &scan));
	while (ids.len < q->last && (result = pc_scan_next(scan, &event)) > 0)
		if (passes(q, event))
			pc_vec_push(&ids, event->position);
	PC_TRY(result);
	while (ids.len) {
		PC_TRY(result = pc_scan_go_to(scan, ids.items[--ids.len], &event));
		PC_TRY(result ? visit_if_passes(event, r) : 0);
	}
	return 0;
}

int pc_store_query_events(struct pc_store *store, struct pc_event_query *q, pc_event_visitor *visit,
			  void *context)
{
	__cleanup(clear_reading) struct reading r = { store, q, visit, context };
	json_auto_t *sessions = NULL;
	struct pc_scan_filter filter;

	if (q->history != store->history)
		q->cursor = 0;
	q->history = store->history;
	filter = filter_of(q);
	PC_TRY(pc_store_get_cursor(store, &filter.last));
	if (filter.last > q->cursor && pc_session_filter_is_set(q->sessions)) {
		filter.sessions = sessions = json_array();
		PC_TRY(pc_store_filter_sessions(store, q->sessions, q->cursor, sessions));
	}
	if (filter.last > q->cursor && filter.kinds)
		PC_TRY(q->last ? visit_last(&r, filter) :
				 pc_scan_each(store, &filter, visit_if_passes, &r));
	q->cursor = filter.last;
	return 0;
}

void pc_db_add_to_totals(struct pc_event_totals *t, const struct pc_event_row *event)
{
	const struct pc_event_type_info *info = pc_event_type_named(event->type);
	enum pc_event_type type = info ? info - pc_event_types : PC_EVENT_TYPES;
	bool allowed = !strcmp(event->verdict, "allow"), denied = !strcmp(event->verdict, "deny");

	t->last_seq = MAX(t->last_seq, event->seq);
	t->events++;
	t->denied += event->alert && denied;
	t->audited += event->alert && !strcmp(event->verdict, "audit");
	t->alerts += event->alert;
	t->lost += type == PC_EVENT_LOST ? pc_packed_number(event->fields, "count") : 0;
	t->lookups += type == PC_EVENT_DNS && allowed;
	t->connections += type == PC_EVENT_CONNECT && allowed;
	t->files += type == PC_EVENT_FILE && !denied;
	t->foreign += type == PC_EVENT_FOREIGN;
	t->consumed += type == PC_EVENT_CONSUME;
	t->secrets += type == PC_EVENT_SECRET;
	t->taints += type == PC_EVENT_TAINT && !pc_packed_has(event->fields, "audit");
}

int pc_db_add_expired(struct pc_store *store, uint64_t session, const struct pc_event_totals *t)
{
	return pc_db_run(
		store,
		"INSERT INTO expired VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
		" SET last_seq = max(last_seq, ?2), events = events + ?3, denied = denied + ?4,"
		" audited = audited + ?5, alerts = alerts + ?6, lost = lost + ?7, lookups = lookups + ?8,"
		" connections = connections + ?9, files = files + ?10, foreigns = foreigns + ?11,"
		" consumes = consumes + ?12, secrets = secrets + ?13, taints = taints + ?14",
		"iiiiiiiiiiiiii", session, t->last_seq, t->events, t->denied, t->audited, t->alerts,
		t->lost, t->lookups, t->connections, t->files, t->foreign, t->consumed, t->secrets,
		t->taints);
}

static int count_event(const struct pc_event_row *event, void *totals)
{
	pc_db_add_to_totals(totals, event);
	return 0;
}

/* The open statement holds one view of the store, so no event that expires is missed. */
int pc_store_get_totals(struct pc_store *store, uint64_t session, struct pc_event_totals *totals)
{
	uint64_t *columns[] = { &totals->last_seq, &totals->events,	 &totals->denied,
				&totals->audited,  &totals->alerts,	 &totals->lost,
				&totals->lookups,  &totals->connections, &totals->files,
				&totals->foreign,  &totals->consumed,	 &totals->secrets,
				&totals->taints };
	__kept_statement sqlite3_stmt *expired = NULL;

	PC_TRY(pc_db_reuse(store, &expired,
			   "SELECT e.* FROM settings LEFT JOIN expired e ON session = ?", "i",
			   session));
	PC_TRY(pc_db_step(store, expired));
	for (size_t i = 0; i < PC_COUNT(columns); i++)
		*columns[i] = sqlite3_column_int64(expired, (int)i + 1);
	return pc_scan_each(store, &(struct pc_scan_filter){ session, .order = PC_BY_ARRIVAL },
			    count_event, totals);
}

int pc_store_count_denials(struct pc_store *store, uint64_t session, int64_t limit, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT count(*) FROM (SELECT 1 FROM all_events"
			    " WHERE session = ? AND alert = 1 AND verdict <> 'allow'"
			    " AND field(packed, 'reason_code') IS NOT 'volume' LIMIT ?)",
			    "ii", session, limit);
}

int pc_store_count_misses(struct pc_store *store, uint64_t session, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT count(*) FROM all_events WHERE session = ? AND " PC_DB_MISSED,
			    "i", session);
}

int pc_store_count_leavers(struct pc_store *store, uint64_t session, int64_t *count)
{
	return pc_db_number(store, count,
			    "SELECT count(*) FROM all_events WHERE session = ? AND type = 'request'"
			    " AND field(packed, 'reason_code') = 'client_handshake'",
			    "i", session);
}

int pc_store_has_trigger(struct pc_store *store, uint64_t session, const char *trigger)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(
		store, &found,
		"SELECT 1 FROM all_events WHERE session = ? AND type = 'control' AND alert = 1"
		" AND field(packed, 'trigger') = ?",
		"it", session, trigger));
	return (int)found;
}

int pc_store_was_last_action(struct pc_store *store, uint64_t session, const char *action,
			     const char *opposite)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(
		store, &found,
		"SELECT field(packed, 'action') = ?2 FROM all_events WHERE session = ?1 AND type = 'control'"
		" AND field(packed, 'action') IN (?2, ?3) AND field(packed, 'audit') IS NULL ORDER BY time DESC LIMIT 1",
		"itt", session, action, opposite));
	return (int)found;
}
