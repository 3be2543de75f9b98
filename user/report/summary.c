// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report/summary.h"

#include <string.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "events/render.h"
#include "report/groups.h"
#include "report/origins.h"
#include "report/reach.h"
#include "store/lineage.h"
#include "store/retention.h"
#include "store/sessions.h"
#include "store/writers.h"

#define FORMAT_VERSION 1

struct survey {
	struct pc_store *store;
	const struct pc_event_query *query;
	struct pc_tally_table sessions;
	struct pc_groups groups;
	struct pc_progress progress;
	json_t *gaps;
	int64_t first, last, horizon;
	uint64_t seen;
};

static void clear_survey(struct survey *s)
{
	pc_progress_end(&s->progress);
	pc_tally_clear(&s->sessions);
	pc_groups_clear(&s->groups);
	json_decref(s->gaps);
}

static json_t *time_json(int64_t time)
{
	return time ? json_string(pc_time_format(time).text) : json_null();
}

/* This comes from the store, as the start, the taint and the end may lie outside the query. */
static int describe_session(struct survey *s, uint64_t id, json_t *session)
{
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *taint = NULL;
	__free char *command = NULL;
	int result = pc_store_get_session(s->store, id, &row);

	PC_TRY(result == -ENOENT ? 0 : result);
	PC_TRY(pc_store_taint_of(s->store, id, &taint));
	command = pc_render_command(row.details, "command");
	json_object_update_new(
		session,
		json_pack("{s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:i,s:i,s:i,s:i}",
			  "session", pc_tally_text(row.name ?: ""), "session_id",
			  pc_json_from_id(id), "node", pc_tally_text(row.node ?: ""), "group",
			  pc_tally_field(row.details, "group"), "mode",
			  pc_tally_field(row.details, "mode"), "command", pc_tally_command(command),
			  "started", time_json(row.started), "ended", time_json(row.ended),
			  "exit_status",
			  row.ended && row.status != PC_NO_STATUS ? json_integer(row.status) :
								    json_null(),
			  "tainted", taint ? pc_tally_field(taint, "cause") : json_null(),
			  "tainted_at", time_json(pc_json_number(taint, "at")), "events", 0,
			  "alerts", 0, "denied", 0, "audited", 0));
	json_object_set_new(session, "writer_id", pc_json_from_id(pc_json_id(taint, "writer_id")));
	return 0;
}

/* Sets @session to NULL if there is no room for it. */
static int find_session(struct survey *s, uint64_t id, json_t **session)
{
	struct pc_id_text key = pc_id_format(id);

	*session = pc_tally_row(&s->sessions, key.text, key.text);
	return *session && !json_object_size(*session) ? describe_session(s, id, *session) : 0;
}

static int reserve_session(const struct pc_event_row *event, void *context)
{
	struct survey *s = context;
	json_t *session;

	pc_progress_step(&s->progress, ++s->seen, -1);
	return find_session(s, event->session, &session);
}

/* The events of a session that has been cut off say `tainted` too, whatever it has read. */
static void infer_taint(json_t *session, const struct pc_event_row *event, const json_t *fields)
{
	if (!strcmp(event->type, "control") &&
	    (pc_json_is(fields, "action", "isolate") || pc_json_is(fields, "action", "kill")))
		json_object_set_new(session, "cut_off", json_true());
	if (pc_json_has(session, "tainted_at"))
		return;
	if (pc_json_has(session, "cut_off"))
		json_object_set_new(session, "tainted", json_null());
	else if (pc_json_flag(fields, "tainted"))
		json_object_set_new(session, "tainted", json_string("the cause is not on record"));
}

static int add_event(const struct pc_event_row *event, void *context)
{
	json_auto_t *fields = NULL;
	struct survey *s = context;
	json_t *session;

	pc_progress_step(&s->progress, ++s->seen, -1);
	PC_TRY(find_session(s, event->session, &session));
	s->first = s->first ?: event->time;
	s->last = event->time;
	if (pc_groups_add_routine(&s->groups, event, session))
		return 0;
	fields = pc_render_fields(event);
	if (pc_groups_tells_taint(&s->groups, event, fields))
		PC_TRY(pc_writers_name(s->store, fields));
	pc_groups_add(&s->groups, event, fields, session);
	/* The row's times can differ a little from these events', and an export has only those. */
	if (session && !strcmp(event->type, "session_start"))
		json_object_set_new(session, "started", time_json(event->time));
	if (session && !strcmp(event->type, "session_end"))
		json_object_set_new(session, "ended", time_json(event->time));
	if (session && !pc_text_starts_with(pc_json_string(session, "mode"), "audit"))
		infer_taint(session, event, fields);
	return 0;
}

/* Sessions with alerts get their rows first, so that a crowd of quiet ones cannot hide them. */
static int read_events(struct survey *s)
{
	struct pc_event_query alerts = *s->query, all = *s->query;
	json_t *session;

	if (s->query->session && !pc_session_filter_is_set(s->query->sessions))
		PC_TRY(find_session(s, s->query->session, &session));
	alerts.alerts_only = true;
	PC_TRY(pc_store_query_events(s->store, &alerts, reserve_session, s));
	s->seen = s->sessions.left_out = 0;
	return pc_store_query_events(s->store, &all, add_event, s);
}

static void add_gap(struct survey *s, const json_t *session, int64_t events, const char *reason)
{
	json_array_append_new(s->gaps, json_pack("{s:O?,s:O?,s:o,s:o}", "session",
						 json_object_get(session, "session"), "session_id",
						 json_object_get(session, "session_id"), "events",
						 events ? json_integer(events) : json_null(),
						 "reason", pc_tally_text(reason)));
}

static int find_gaps(struct survey *s)
{
	json_auto_t *damage = json_array();
	const char *key;
	json_t *row;
	size_t i;

	PC_TRY(pc_store_gaps(s->store, damage));
	json_array_foreach(damage, i, row)
		add_gap(s, NULL, 0, pc_json_string(row, "reason"));
	PC_TRY(pc_store_horizon(s->store, &s->horizon));
	if (s->horizon && s->query->since <= s->horizon && !s->query->session) {
		__free char *reason = pc_format("events up to %.19sZ have expired",
						pc_time_format(s->horizon).text);

		add_gap(s, NULL, 0, reason);
	}
	json_object_foreach(s->groups.losses.rows, key, row) {
		__free char *reason = pc_format("lost: %s", pc_json_string(row, "reason"));

		add_gap(s, row, pc_json_number(row, "events"), reason);
	}
	return 0;
}

static int concern_of(const json_t *session)
{
	if (pc_json_has(session, "tainted"))
		return 3;
	return pc_json_number(session, "alerts") ? 2 : pc_json_number(session, "exit_status") != 0;
}

static int close_session(struct survey *s, json_t *session)
{
	int64_t missing = 0;

	/* What expired before the span that was asked for is no gap in it. */
	if (!s->horizon || s->query->since <= s->horizon)
		PC_TRY(pc_store_count_expired(s->store, pc_json_id(session, "session_id"),
					      &missing));
	if (missing)
		add_gap(s, session, missing,
			s->horizon ? "expired" : "not in the files that were read");
	pc_tally_add(s->groups.totals, "missing", missing);
	pc_tally_add(s->groups.totals, "sessions", 1);
	pc_tally_add(s->groups.totals, "tainted", pc_json_has(session, "tainted"));
	pc_tally_add(s->groups.totals, "unended", !pc_json_has(session, "ended"));
	pc_tally_add(session, "weight", concern_of(session));
	json_object_del(session, "cut_off");
	return 0;
}

static json_t *scope_of(const struct pc_event_query *query)
{
	const struct pc_session_filter *set = query->sessions ?: &(struct pc_session_filter){ 0 };

	return json_pack("{s:o,s:o,s:o,s:o,s:O?}", "session_id", pc_json_from_id(query->session),
			 "since", time_json(query->since), "until", time_json(query->until),
			 "group", set->group ? pc_tally_text(set->group) : json_null(), "labels",
			 set->labels);
}

static json_t *summary_of(struct survey *s)
{
	struct pc_groups *g = &s->groups;
	json_t *left_out = json_pack(
		"{s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I}", "sessions", (json_int_t)s->sessions.left_out,
		"alerts", (json_int_t)g->alerts.left_out, "denials",
		(json_int_t)g->denials.left_out, "hosts", (json_int_t)g->hosts.left_out, "takings",
		(json_int_t)g->takings.left_out, "gaps", (json_int_t)g->losses.left_out, "requests",
		(json_int_t)g->requests.left_out, "decisions", (json_int_t)g->decisions.left_out);

	pc_tally_add(g->totals, "hosts", (int64_t)json_object_size(g->hosts.rows));
	return json_pack(
		"{s:i,s:n,s:[],s:o,s:o,s:o,s:b,s:O,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:O,s:o}", "v",
		FORMAT_VERSION, "reach", "reached", "scope", scope_of(s->query), "first",
		time_json(s->first), "last", time_json(s->last), "complete",
		!json_array_size(s->gaps), "totals", g->totals, "sessions",
		pc_tally_sorted(&s->sessions, "weight"), "alerts",
		pc_tally_sorted(&g->alerts, "weight"), "denials",
		pc_tally_sorted(&g->denials, "count"), "hosts", pc_tally_sorted(&g->hosts, "sent"),
		"requests", pc_tally_sorted(&g->requests, "weight"), "decisions",
		pc_tally_sorted(&g->decisions, "weight"), "takings",
		pc_tally_sorted(&g->takings, "weight"), "gaps", s->gaps, "left_out", left_out);
}

int pc_report_summarize(struct pc_store *store, const struct pc_event_query *query,
			uint64_t subject, json_t **summary)
{
	__cleanup(clear_survey) struct survey s = {
		.store = store,
		.query = query,
		.sessions = pc_tally_begin(),
		.groups = pc_groups_begin(),
		.progress = pc_progress_begin("summing up"),
		.gaps = json_array(),
	};
	json_auto_t *whole = NULL;
	const char *id;
	json_t *session;

	PC_TRY(read_events(&s));
	PC_TRY(find_gaps(&s));
	json_object_foreach(s.sessions.rows, id, session)
		PC_TRY(close_session(&s, session));
	whole = pc_must(summary_of(&s));
	PC_TRY(pc_report_add_origins(store, whole));
	if (subject)
		PC_TRY(pc_report_add_reach(store, subject, whole));
	*summary = json_incref(whole);
	return 0;
}
