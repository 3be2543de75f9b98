// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/reach.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/render.h"
#include "forensics/activity.h"

bool pc_edge_exposes(const json_t *edge)
{
	return !pc_json_is(edge, "kind", "shared") && !pc_json_is(edge, "verdict", "deny") &&
	       !pc_json_has(edge, "missed");
}

const json_t *pc_edge_chief(const json_t *edge)
{
	return json_object_get(edge, "chief") ?: edge;
}

static bool is_unexpected(const json_t *edge)
{
	return pc_json_is(edge, "via", "unexpected_name");
}

char *pc_edge_tell(const json_t *edge)
{
	const json_t *read = pc_edge_chief(edge);
	__free char *host = pc_text_get(edge, "host"), *place = pc_render_place(read);
	__free char *op = pc_text_get(read, "op");
	__free char *more = pc_format(" and %" PRId64 " more", pc_json_number(edge, "count") - 1);
	const char *mark = pc_json_is(read, "op", "list") ? " (which holds an unexpected name)" :
							    " (an unexpected name)";

	if (pc_json_is(edge, "kind", "shared"))
		return pc_format("possibly, through the shared host %s", host);
	return pc_format("%s%s %s%s%s%s%s",
			 pc_json_is(edge, "verdict", "deny") ? "denied " :
			 pc_json_has(edge, "missed")	     ? "missed " :
							       "",
			 pc_json_has(edge, "moved_in") ? "moved in" : op, place,
			 is_unexpected(edge) ? mark : "",
			 pc_json_number(edge, "count") > 1 ? more : "",
			 pc_json_is(edge, "reason_code", "ignored") ? ", ignored" :
			 pc_json_is(read, "kind", "consume")	    ? ", trusted" :
								      "",
			 pc_json_has(edge, "inferred") ? ", inferred" : "");
}

void pc_edges_sort(json_t *edges)
{
	json_auto_t *first = json_array(), *rest = json_array();
	json_t *edge;
	size_t i;

	json_array_foreach(edges, i, edge)
		json_array_append(is_unexpected(edge) ? first : rest, edge);
	json_array_clear(edges);
	json_array_extend(edges, first);
	json_array_extend(edges, rest);
}

static json_t *edges_of(const json_t *trace, bool down)
{
	json_t *edges = json_array(), *edge;
	size_t i;

	json_array_foreach(json_object_get(trace, "edges"), i, edge)
		if (pc_json_is(edge, "direction", "downstream") == down)
			json_array_append(edges, edge);
	pc_edges_sort(edges);
	return edges;
}

static const char *subject_of(const json_t *trace)
{
	return pc_json_string(json_object_get(trace, "subject"), "session_id");
}

/* The main edges are a tree from the subject, in which no step is through an index. */
static void mark_main(const json_t *trace, bool down)
{
	json_auto_t *edges = edges_of(trace, down),
		    *in_tree = json_pack("{s:b}", subject_of(trace), true);
	size_t before = 0, i;
	json_t *edge;

	while (json_object_size(in_tree) > before) {
		before = json_object_size(in_tree);
		json_array_foreach(edges, i, edge) {
			const char *near = pc_json_string(edge, down ? "from" : "to");
			const char *far = pc_json_string(edge, down ? "to" : "from");

			if (!json_object_get(in_tree, near) || json_object_get(in_tree, far) ||
			    !pc_edge_exposes(edge) || pc_json_is(edge, "via", "index"))
				continue;
			json_object_set_new(edge, "main", json_true());
			json_object_set_new(in_tree, far, json_true());
		}
	}
}

static json_t *sessions_by_id(const json_t *trace)
{
	json_t *sessions = json_object(), *session;
	size_t i;

	json_array_foreach(json_object_get(trace, "sessions"), i, session)
		json_object_set(sessions, pc_json_string(session, "session_id"), session);
	return sessions;
}

static bool stands_out(const json_t *session, const json_t *edge, bool down)
{
	return pc_edge_exposes(edge) &&
	       (pc_json_has(edge, "main") || is_unexpected(edge) ||
		pc_json_has(session, "tainted") ||
		(down &&
		 json_array_size(json_object_get(json_object_get(session, "then"), "alerts"))));
}

static int rank_of(const json_t *edge)
{
	return pc_json_has(edge, "main") + pc_edge_exposes(edge);
}

json_t *pc_reach_list(const json_t *trace, bool down)
{
	json_auto_t *edges = edges_of(trace, down), *sessions = sessions_by_id(trace);
	json_auto_t *best = json_object(), *parts = json_pack("[[],[],[]]");
	json_t *list = json_array(), *edge;
	const char *id;
	size_t i;

	json_array_foreach(edges, i, edge) {
		id = pc_json_string(edge, down ? "to" : "from");
		if (!json_object_get(best, id) ||
		    rank_of(edge) > rank_of(json_object_get(best, id)))
			json_object_set(best, id, edge);
	}
	json_object_del(best, subject_of(trace));
	json_object_foreach(best, id, edge) {
		json_t *session = json_object_get(sessions, id);
		bool out = stands_out(session, edge, down);

		json_array_append_new(json_array_get(parts, !pc_json_has(edge, "main") + !out),
				      json_pack("{s:O,s:O,s:b}", "session", session, "edge", edge,
						"stands_out", out));
	}
	for (i = 0; i < json_array_size(parts); i++)
		json_array_extend(list, json_array_get(parts, i));
	return list;
}

static int mark_session(struct pc_store *store, const json_t *item)
{
	json_t *session = json_object_get(item, "session");
	const json_t *edge = json_object_get(item, "edge");
	int64_t taken = 0;

	if (!pc_json_has(session, "then"))
		return 0;
	json_object_set_new(session, "exposure",
			    json_string(pc_json_has(edge, "main") ? "work" : "index"));
	if (pc_json_has(edge, "chief"))
		pc_time_parse(pc_json_string(pc_edge_chief(edge), "time"), &taken);
	return pc_json_flag(item, "stands_out") ? pc_activity_conduct(store, session, taken) : 0;
}

int pc_reach_mark(struct pc_store *store, json_t *trace)
{
	json_auto_t *sessions = sessions_by_id(trace), *reached = NULL;
	json_t *subject = json_object_get(sessions, subject_of(trace));

	mark_main(trace, false);
	mark_main(trace, true);
	reached = pc_reach_list(trace, true);
	for (size_t i = 0; i < json_array_size(reached); i++)
		PC_TRY(mark_session(store, json_array_get(reached, i)));
	return subject ? pc_activity_conduct(store, subject, 0) : 0;
}
