// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Work can pass only forward in time. So downstream, a session counts from its earliest exposure
 * and leads only to those who took what it wrote after that; upstream it is the mirror image.
 * Taking the sessions in that order, each is expanded once, at the time that reaches furthest.
 */
#include "forensics/lineage.h"

#include <string.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/text.h"
#include "events/types.h"
#include "forensics/activity.h"
#include "forensics/passage.h"
#include "forensics/path_history.h"
#include "forensics/reach.h"
#include "store/lineage.h"
#include "store/sessions.h"

#define SHARERS_MAX 50
#define LOSERS_MAX 20

/*
 * An edge whose far end has yet to be looked at. One between two sessions begins as a hint, at the
 * best time that it could have, and its event is looked up only if its turn comes.
 */
struct lead {
	int64_t order; /* its time, negated upstream */
	json_t *edge;  /* NULL for a hint */
	uint64_t near, far;
	int64_t near_time, count;
	bool is_last_step; /* shown, with what the far end then did, but not followed */
};

struct tracer {
	struct pc_store *store;
	const struct pc_lineage_request *request;
	json_t *trace;
	json_t *described; /* by session id */

	/* For one direction. */
	bool down;
	json_t *expanded;
	json_t *suspects; /* the subject, and those that an unexpected name has led to */
	PC_VEC(struct lead) heap;
	size_t edges, sharers;
};

static void clear_tracer(struct tracer *t)
{
	pc_vec_each(lead, &t->heap)
		json_decref(lead->edge);
	free(t->heap.items);
	json_decref(t->trace);
	json_decref(t->described);
	json_decref(t->expanded);
	json_decref(t->suspects);
}

static bool precedes(const struct lead *one, const struct lead *other)
{
	return one->order < other->order;
}

static void push_lead(struct tracer *t, struct lead lead, int64_t time)
{
	lead.order = t->down ? time : -time;
	pc_heap_push(&t->heap, precedes, lead);
}

static void push(struct tracer *t, json_t *edge, int64_t time)
{
	push_lead(t, (struct lead){ .edge = edge }, time);
}

static void add_gap(struct tracer *t, const char *reason)
{
	pc_activity_add_gap(t->trace, NULL, 0, reason);
}

/* An id of 0 is the path that was asked for. @event says how the work passed. */
static json_t *new_edge(const struct tracer *t, uint64_t near, uint64_t far, const char *kind,
			const json_t *event)
{
	static const char *const keys[] = { "op",	"volume",  "path",	  "path_hex",
					    "host",	"count",   "reason_code", "verdict",
					    "moved_in", "inferred" };
	json_t *edge = json_pack(
		"{s:s,s:o,s:o,s:s,s:s}", "direction", t->down ? "downstream" : "upstream", "from",
		pc_json_from_id(t->down ? near : far), "to", pc_json_from_id(t->down ? far : near),
		"kind", kind, "time", pc_time_format(pc_json_number(event, "at")).text);

	for (size_t i = 0; i < PC_COUNT(keys); i++)
		json_object_set(edge, keys[i], json_object_get(event, keys[i]));
	if (pc_event_is_miss(event))
		json_object_set_new(edge, "missed", json_true());
	return edge;
}

static int64_t written_at(const json_t *taking)
{
	int64_t time = pc_json_number(taking, "at");

	pc_time_parse(pc_json_string(taking, "written"), &time);
	return time;
}

static int follow_files(struct tracer *t, uint64_t session, int64_t time)
{
	json_auto_t *others = json_array();
	json_t *other;
	size_t i;

	PC_TRY((t->down ? pc_store_readers_of : pc_store_writers_of)(t->store, session, time,
								     others));
	json_array_foreach(others, i, other) {
		struct lead hint = { .near = session,
				     .far = pc_json_id(other, "id"),
				     time,
				     pc_json_number(other, "count") };

		if (!hint.far)
			pc_activity_add_gap(t->trace, t->described, session,
					    "took files whose writer is not known");
		else if (!t->request->exposed_only ||
			 !json_object_get(t->expanded, pc_json_string(other, "id")))
			push_lead(t, hint, pc_json_number(other, "at"));
	}
	return 0;
}

static int look_up(struct tracer *t, const struct lead *hint)
{
	json_auto_t *far = pc_json_from_id(hint->far), *taking = NULL;
	struct lead lead = *hint;

	if (t->request->exposed_only && json_object_get(t->expanded, json_string_value(far)))
		return 0;
	PC_TRY(t->down ? pc_store_taken_after(t->store, hint->far, hint->near, hint->near_time,
					      &taking) :
			 pc_store_taken_before(t->store, hint->near, hint->far, hint->near_time,
					       &taking));
	if (!taking)
		return 0;
	json_object_set_new(taking, "count", json_integer(hint->count));
	lead.edge = new_edge(t, hint->near, hint->far, pc_json_string(taking, "type"), taking);
	push_lead(t, lead, t->down ? pc_json_number(taking, "at") : written_at(taking));
	return 0;
}

/*
 * An ignored path is often one that every session writes and reads, such as a log. So only from the
 * session that was asked for does it lead on. From others it comes last, and shows who is left.
 * It never makes a session count as exposed, or one log would have a whole fleet isolated.
 */
static int follow_ignored(struct tracer *t, uint64_t session, int64_t time)
{
	bool is_first = !t->request->path && session == t->request->session;
	json_auto_t *takings = json_array();
	json_t *taking;
	size_t i;

	if (!is_first && t->request->exposed_only)
		return 0;
	PC_TRY(pc_store_ignored_takings(t->store, session, time, t->down, takings));
	json_array_foreach(takings, i, taking) {
		struct lead lead = { .edge = new_edge(t, session, pc_json_id(taking, "id"),
						      "consume", taking),
				     .near = session,
				     .near_time = time,
				     .is_last_step = !is_first || t->request->exposed_only };

		if (lead.is_last_step)
			push_lead(t, lead, t->down ? INT64_MAX : 0);
		else
			push_lead(t, lead,
				  t->down ? pc_json_number(taking, "at") : written_at(taking));
	}
	return 0;
}

/* These are only possible, so they lead no further. */
static int follow_hosts(struct tracer *t, uint64_t session, int64_t time)
{
	json_auto_t *sharers = json_array();
	json_t *sharer;
	size_t i;

	if (t->sharers >= SHARERS_MAX)
		return 0;
	PC_TRY(pc_store_sharers(t->store, session, time, t->down, SHARERS_MAX, sharers));
	t->sharers += json_array_size(sharers);
	if (t->sharers >= SHARERS_MAX)
		add_gap(t, "more sessions may have called a shared host than are shown");
	json_array_foreach(sharers, i, sharer)
		push(t, new_edge(t, session, pc_json_id(sharer, "id"), "shared", sharer),
		     t->down ? INT64_MAX : 0);
	return 0;
}

static int visit(struct tracer *t, uint64_t session, int64_t time)
{
	json_auto_t *id = pc_json_from_id(session);

	json_object_set_new(t->expanded, json_string_value(id), json_true());
	PC_TRY(pc_activity_describe(t->store, t->trace, t->described, session));
	if (t->down && !t->request->exposed_only)
		PC_TRY(pc_activity_since(
			t->store, json_object_get(t->described, json_string_value(id)), time));
	return 0;
}

static int expand(struct tracer *t, uint64_t session, int64_t time)
{
	PC_TRY(visit(t, session, time));
	PC_TRY(follow_files(t, session, time));
	PC_TRY(follow_ignored(t, session, time));
	return follow_hosts(t, session, time);
}

/* Only an edge between two sessions stands for several files. */
static int weigh(struct tracer *t, const struct lead *lead)
{
	struct pc_passage passage = {
		pc_json_id(lead->edge, "from"),
		pc_json_id(lead->edge, "to"),
		t->down ? lead->near_time : 0,
		t->down ? INT64_MAX : lead->near_time,
		pc_json_is(lead->edge, "reason_code", "ignored"),
	};

	if (t->request->exposed_only || !passage.writer || !passage.reader ||
	    !pc_edge_exposes(lead->edge) || pc_json_has(lead->edge, "via"))
		return 0;
	return pc_passage_weigh(t->store, &passage, lead->edge);
}

static int take_last_step(struct tracer *t, const struct lead *lead)
{
	const char *far = t->down ? "to" : "from";
	json_t *edge = lead->edge;
	int64_t time = 0;

	if (json_object_get(t->expanded, pc_json_string(edge, far)))
		return 0;
	PC_TRY(weigh(t, lead));
	t->edges++;
	json_object_set_new(edge, "followed", json_false());
	json_array_append(json_object_get(t->trace, "edges"), edge);
	pc_time_parse(pc_json_string(edge, "time"), &time);
	return visit(t, pc_json_id(edge, far), time);
}

static int follow_edge(struct tracer *t, const struct lead *lead)
{
	const char *far = t->down ? "to" : "from";
	json_t *edge = lead->edge;
	bool followed =
		pc_edge_exposes(edge) && !json_object_get(t->expanded, pc_json_string(edge, far));

	if (t->request->exposed_only && !followed && !pc_json_has(edge, "host"))
		return 0;
	PC_TRY(weigh(t, lead));
	if (pc_json_is(edge, "via", "unexpected_name"))
		json_object_set_new(t->suspects, pc_json_string(edge, far), json_true());
	t->edges++;
	json_object_set_new(edge, "followed", json_boolean(followed));
	json_array_append(json_object_get(t->trace, "edges"), edge);
	if (followed)
		return expand(t, pc_json_id(edge, far), t->down ? lead->order : -lead->order);
	return pc_activity_describe(t->store, t->trace, t->described, pc_json_id(edge, far));
}

/*
 * Index files can use up the limit, so own files get as many steps again, and then unexpected
 * names.
 */
static int is_past_limit(struct tracer *t, const struct lead *lead)
{
	json_auto_t *near = pc_json_from_id(lead->near);

	if (t->edges < t->request->limit)
		return false;
	if (t->request->exposed_only || t->edges / 3 >= t->request->limit || !lead->near ||
	    !json_object_get(t->suspects, json_string_value(near)))
		return true;
	if (!lead->edge)
		return false;
	PC_TRY(weigh(t, lead));
	if (pc_json_is(lead->edge, "via", "own_file"))
		return t->edges / 2 >= t->request->limit;
	return !pc_json_is(lead->edge, "via", "unexpected_name");
}

static int follow_leads(struct tracer *t)
{
	bool cut = false;

	for (t->edges = 0; t->heap.len;) {
		struct lead lead = pc_heap_pop(&t->heap, precedes);
		json_auto_t *edge = lead.edge;
		int past = is_past_limit(t, &lead);

		PC_TRY(past);
		cut |= past;
		if (!past)
			PC_TRY((lead.is_last_step ? take_last_step :
				edge		  ? follow_edge :
						    look_up)(t, &lead));
	}
	if (cut) {
		json_object_set_new(t->trace, "cut", json_true());
		add_gap(t, t->down ? "more sessions follow than --limit allows" :
				     "more sessions came before than --limit allows");
	}
	return 0;
}

/* Labels also name writers whose own events are gone, and tell of later writes to an open file. */
static void lead_to_writers(struct tracer *t, const struct pc_path_history *history)
{
	json_auto_t *last = json_object();
	const char *id;
	json_t *event;
	size_t i;

	json_array_foreach(history->changes, i, event)
		if (pc_change_is_write(event))
			json_object_set(last, pc_json_string(event, "session_id"), event);
	json_array_foreach(history->takings, i, event) {
		json_t *own = json_object_get(last, pc_json_string(event, "writer_id"));

		if (!pc_json_has(event, "writer_id") ||
		    !strcmp(pc_json_string(event, "op"), "list"))
			continue;
		if (!own) {
			own = json_pack("{s:s,s:O,s:O}", "op", "write", "volume",
					json_object_get(event, "volume"), "path",
					json_object_get(event, "path"));
			json_object_set_new(last, pc_json_string(event, "writer_id"), own);
		}
		if (written_at(event) > pc_json_number(own, "at"))
			json_object_set_new(own, "at", json_integer(written_at(event)));
	}
	json_object_foreach(last, id, event)
		push(t, new_edge(t, 0, strtoull(id, NULL, 16), "wrote", event),
		     pc_json_number(event, "at"));
}

/* A reader leads on from its first read, but is shown by its first foreign one. */
static void lead_to_readers(struct tracer *t, const struct pc_path_history *history)
{
	json_auto_t *led = json_object();
	json_t *event;
	size_t i;

	json_array_foreach(history->takings, i, event) {
		json_t *edge = json_object_get(led, pc_json_string(event, "session_id"));
		json_auto_t *next = NULL;

		json_object_del(event, "count");
		next = new_edge(t, 0, pc_json_id(event, "session_id"),
				pc_json_string(event, "type"), event);
		if (!edge || !pc_edge_exposes(edge)) {
			json_object_set(led, pc_json_string(event, "session_id"), next);
			push(t, json_incref(next), pc_json_number(event, "at"));
		} else if (pc_json_is(edge, "kind", "consume") &&
			   pc_json_is(next, "kind", "foreign") && pc_edge_exposes(next)) {
			json_object_update(edge, next);
		}
	}
}

static void describe_path(struct tracer *t, const struct pc_path_history *history)
{
	json_t *subject = json_copy(json_array_get(history->places, 0)), *event;
	bool unknown = false;
	size_t i;

	json_array_foreach(history->changes, i, event) {
		const json_t *path = json_object_get(subject, "path");
		bool moved = json_equal(json_object_get(event, "from"), path);

		if (!moved &&
		    (!json_equal(json_object_get(event, "path"), path) ||
		     !strcmp(pc_json_string(event, "op"), "attr") || pc_json_has(event, "outside")))
			continue;
		json_object_set_new(
			subject, "removed",
			!moved && pc_change_is_write(event) ?
				json_null() :
				json_string(pc_time_format(pc_json_number(event, "at")).text));
	}
	json_object_del(subject, "top");
	json_object_set_new(t->trace, "subject", subject);
	json_array_foreach(history->takings, i, event)
		unknown |=
			!pc_json_has(event, "writer_id") || pc_json_has(event, "changed_outside");
	if (unknown)
		add_gap(t, "it has also been written unseen, from outside or with its label lost");
	else if (!json_array_size(history->changes) && !json_array_size(history->takings))
		add_gap(t,
			"no stored event is about it; if they have expired, 'portcullis volume ls'"
			" still names its writers");
	if (!json_array_size(history->changes) && pc_json_has(subject, "url"))
		add_gap(t,
			"a session that does not list the volume leaves only requests, which 'portcullis tail --type request' shows");
	if (history->cut)
		add_gap(t, "only its newest changes were followed");
}

static int trace_one_way(struct tracer *t, const struct pc_path_history *history, bool down)
{
	json_auto_t *subject = pc_json_from_id(t->request->session);

	t->down = down;
	t->sharers = 0;
	json_object_clear(t->expanded);
	json_object_clear(t->suspects);
	json_object_set_new(t->suspects, json_string_value(subject) ?: "", json_true());
	if (!t->request->path)
		PC_TRY(expand(t, t->request->session, down ? 0 : INT64_MAX));
	else if (down)
		lead_to_readers(t, history);
	else
		lead_to_writers(t, history);
	return follow_leads(t);
}

/* A session whose read was among its lost events is in no edge. */
static int add_losers(struct tracer *t, const struct pc_path_history *history)
{
	json_auto_t *volumes = json_array(), *losers = json_array();
	__session_row struct pc_session_row row = { 0 };
	int64_t since = pc_json_number(json_array_get(history->changes, 0), "at");
	__free char *names = NULL;
	json_t *item;
	size_t i;

	if (!t->request->path && !pc_store_get_session(t->store, t->request->session, &row))
		since = row.started;
	json_array_foreach(history->places ?: json_object_get(row.details, "roots"), i, item)
		json_array_append(volumes, json_object_get(item, "volume"));
	names = pc_json_dump(volumes);
	PC_TRY(pc_store_losers(t->store, names, since, LOSERS_MAX, losers));
	json_array_foreach(losers, i, item)
		PC_TRY(pc_activity_describe(t->store, t->trace, t->described,
					    pc_json_id(item, "id")));
	if (json_array_size(losers) == LOSERS_MAX)
		add_gap(t, "more sessions have lost events than are shown");
	return pc_activity_add_store_gaps(t->store, t->trace, since);
}

int pc_lineage_trace(struct pc_store *store, const struct pc_lineage_request *request,
		     json_t **trace)
{
	__cleanup(clear_tracer) struct tracer t = {
		store,
		request,
		json_pack("{s:{s:o},s:[],s:[],s:[],s:b}", "subject", "session_id",
			  pc_json_from_id(request->session), "sessions", "edges", "gaps", "cut",
			  false),
		json_object(),
		.expanded = json_object(),
		.suspects = json_object(),
	};
	__path_history struct pc_path_history history = { 0 };

	if (request->path) {
		PC_TRY(pc_path_history_read(store, request->path, &history));
		describe_path(&t, &history);
	}
	if (!request->exposed_only && !request->downstream_only)
		PC_TRY(trace_one_way(&t, &history, false));
	PC_TRY(trace_one_way(&t, &history, true));
	PC_TRY(add_losers(&t, &history));
	if (!request->exposed_only)
		PC_TRY(pc_reach_mark(store, t.trace));
	*trace = pc_take(t.trace);
	return 0;
}
