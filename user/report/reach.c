// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report/reach.h"

#include "base/json.h"
#include "events/render.h"
#include "forensics/activity.h"
#include "forensics/lineage.h"
#include "forensics/reach.h"
#include "report/tally.h"

#define FILES_NAMED 3

static json_t *source_of(const json_t *session)
{
	__free char *source = pc_render_source(json_object_get(session, "labels"));

	return pc_tally_text(source);
}

static json_t *conduct_of(const json_t *session)
{
	__strings pc_strings lines = { 0 };
	json_t *list = json_array();

	pc_activity_tell(session, &lines);
	pc_vec_each(line, &lines)
		json_array_append_new(list, pc_tally_text(*line));
	if (pc_json_flag(json_object_get(session, "conduct"), "more"))
		json_array_append_new(list, json_string("and more"));
	return list;
}

static json_t *row_of(const json_t *item, const json_t *names)
{
	const json_t *session = json_object_get(item, "session"),
		     *edge = json_object_get(item, "edge");
	__free char *what = pc_edge_tell(edge);

	return json_pack("{s:s,s:o,s:s,s:o,s:s,s:s,s:o,s:s,s:s,s:b,s:o}", "time",
			 pc_json_string(pc_edge_chief(edge), "time"), "session",
			 pc_tally_field(session, "session"), "session_id",
			 pc_json_string(session, "session_id"), "source", source_of(session),
			 "writer", pc_json_string(names, pc_json_string(edge, "from")), "writer_id",
			 pc_json_string(edge, "from"), "what", pc_tally_text(what), "via",
			 pc_json_string(edge, "via"), "exposure",
			 pc_json_string(session, "exposure"), "tainted",
			 pc_json_has(session, "tainted"), "then", conduct_of(session));
}

/* The files of the rows that come first, which are those that matter most. */
static void note_file(json_t *reach, const json_t *edge)
{
	json_t *files = json_object_get(reach, "files");
	__free char *place = pc_render_place(pc_edge_chief(edge));
	json_auto_t *file = pc_tally_text(place);

	if (pc_json_is(edge, "from", pc_json_string(reach, "session_id")) &&
	    json_array_size(files) < FILES_NAMED &&
	    (pc_json_has(edge, "main") || !pc_json_number(reach, "took_work")) &&
	    !pc_json_contains(files, file))
		json_array_append(files, file);
}

static json_t *reach_of(const json_t *trace, json_t *rows)
{
	const json_t *subject = json_array_get(json_object_get(trace, "sessions"), 0);
	json_auto_t *reached = pc_reach_list(trace, true), *names = json_object();
	json_t *reach = json_pack(
		"{s:o,s:s,s:o,s:[],s:i,s:i,s:O,s:b}", "session", pc_tally_field(subject, "session"),
		"session_id", pc_json_string(subject, "session_id"), "source", source_of(subject),
		"files", "sessions", 0, "took_work", 0, "cut", json_object_get(trace, "cut"),
		"complete", !json_array_size(json_object_get(trace, "gaps")));
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(trace, "sessions"), i, item)
		json_object_set_new(names, pc_json_string(item, "session_id"),
				    pc_tally_field(item, "session"));
	json_array_foreach(reached, i, item) {
		const json_t *edge = json_object_get(item, "edge");

		if (!pc_edge_exposes(edge))
			continue;
		note_file(reach, edge);
		pc_tally_add(reach, "sessions", 1);
		pc_tally_add(reach, "took_work", pc_json_has(edge, "main"));
		json_array_append_new(rows, row_of(item, names));
	}
	return reach;
}

int pc_report_add_reach(struct pc_store *store, uint64_t session, json_t *summary)
{
	struct pc_lineage_request request = { NULL, session, PC_LINEAGE_LIMIT,
					      .downstream_only = true };
	json_t *rows = json_object_get(summary, "reached");
	json_auto_t *trace = NULL, *reach = NULL;

	PC_TRY(pc_lineage_trace(store, &request, &trace));
	reach = reach_of(trace, rows);
	return json_array_size(rows) ? json_object_set(summary, "reach", reach) : 0;
}
