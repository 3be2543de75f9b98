// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Each session has at most one step back: the read that tainted it, or else a foreign read. Steps
 * are followed while they go back in time. A trail of taints ends at the first writer that was not
 * tainted, so that the harmless files which that one read are not blamed.
 */
#include "report/origins.h"

#include "base/clock.h"
#include "events/render.h"
#include "report/tally.h"
#include "store/lineage.h"
#include "store/writers.h"

struct search {
	struct pc_store *store;
	json_t *first_reads, *steps; /* by the reader's id */
	struct pc_tally_table origins;
};

static void clear_search(struct search *s)
{
	json_decref(s->first_reads);
	json_decref(s->steps);
	pc_tally_clear(&s->origins);
}

static json_int_t time_at(const json_t *object, const char *key, int64_t otherwise)
{
	int64_t time;

	return pc_json_has(object, key) && !pc_time_parse(pc_json_string(object, key), &time) ?
		       time :
		       otherwise;
}

static json_t *step_of_event(const json_t *event)
{
	json_int_t at = pc_json_number(event, "at");
	__free char *place = pc_render_place(event);

	if (!pc_json_id(event, "writer_id") || pc_json_is(event, "verdict", "deny"))
		return NULL;
	return json_pack("{s:o,s:o,s:o,s:I,s:I}", "writer", pc_tally_field(event, "writer"),
			 "writer_id", pc_json_from_id(pc_json_id(event, "writer_id")), "file",
			 pc_tally_text(place), "at", at, "written", time_at(event, "written", at));
}

static void note_first_read(struct search *s, const json_t *taking)
{
	const char *reader = pc_json_string(taking, "session_id");
	json_int_t at = time_at(taking, "time", 0);

	if (!pc_json_is(taking, "kind", "foreign") || !pc_json_has(taking, "writer_id") ||
	    pc_json_flag(taking, "denied") || pc_json_flag(taking, "missed") ||
	    pc_json_has(s->first_reads, reader))
		return;
	json_object_set_new(s->first_reads, reader,
			    json_pack("{s:O,s:O,s:O,s:I,s:I}", "writer",
				      json_object_get(taking, "writer"), "writer_id",
				      json_object_get(taking, "writer_id"), "file",
				      json_array_get(json_object_get(taking, "files"), 0), "at", at,
				      "written", at));
}

/* Lends {writer, writer_id, file, at, written, tainted}, with whichever of them are known. */
static int step_back(struct search *s, const char *id, json_t **step)
{
	json_auto_t *taint = NULL, *read = NULL;
	uint64_t session = strtoull(id, NULL, 16);

	*step = json_object_get(s->steps, id);
	if (*step)
		return 0;
	PC_TRY(pc_store_taint_of(s->store, session, &taint));
	PC_TRY(pc_store_last_foreign(s->store, session, &read));
	*step = step_of_event(taint) ?: json_incref(json_object_get(s->first_reads, id));
	*step = *step ?: step_of_event(read) ?: json_object();
	if (taint)
		json_object_set_new(*step, "tainted", pc_tally_field(taint, "cause"));
	json_object_set_new(s->steps, id, *step);
	return 0;
}

static bool leads_on(const json_t *step, const json_t *earlier)
{
	int64_t at = pc_json_number(earlier, "at");

	return pc_json_has(earlier, "writer_id") && at < pc_json_number(step, "at") &&
	       at <= pc_json_number(step, "written") &&
	       (pc_json_has(earlier, "tainted") || !pc_json_has(step, "tainted"));
}

/* There is room, as there are no more origins than sessions. */
static json_t *origin_row(struct search *s, const json_t *session, const char *name_key,
			  const char *id_key)
{
	const char *id = pc_json_string(session, id_key);
	json_t *row = pc_tally_row(&s->origins, id, id);

	json_object_update_missing_new(row,
				       json_pack("{s:s,s:s,s:n,s:n,s:i,s:i}", "session",
						 pc_json_string(session, name_key), "session_id",
						 id, "file", "cause", "reached", 0, "tainted", 0));
	return row;
}

static int follow(struct search *s, const json_t *session)
{
	bool is_tainted = pc_json_has(session, "tainted");
	json_t *step, *earlier, *row;

	if (!is_tainted && !pc_json_has(s->first_reads, pc_json_string(session, "session_id")))
		return 0;
	PC_TRY(step_back(s, pc_json_string(session, "session_id"), &step));
	if (!pc_json_has(step, "writer_id")) {
		row = origin_row(s, session, "session", "session_id");
		json_object_set(row, "cause", json_object_get(session, "tainted"));
		pc_tally_add(row, "weight", PC_TALLY_ROWS);
		return 0;
	}
	for (;; step = earlier) {
		PC_TRY(step_back(s, pc_json_string(step, "writer_id"), &earlier));
		if (!leads_on(step, earlier))
			break;
	}
	row = origin_row(s, step, "writer", "writer_id");
	if (!pc_json_has(row, "file"))
		json_object_set(row, "file", json_object_get(step, "file"));
	/* In an exchange, the trail comes back to where it began. */
	if (pc_json_id(row, "session_id") == pc_json_id(session, "session_id"))
		return 0;
	pc_tally_add(row, "reached", 1);
	pc_tally_add(row, "tainted", is_tainted);
	pc_tally_add(row, "weight", 1 + is_tainted * PC_TALLY_ROWS);
	return 0;
}

static int name_origins(struct search *s)
{
	const char *id;
	json_t *row;

	json_object_foreach(s->origins.rows, id, row) {
		__free char *source = NULL;

		PC_TRY(pc_writers_source(s->store, pc_json_id(row, "session_id"), &source));
		json_object_set_new(row, "source", pc_tally_text(source));
	}
	return 0;
}

static json_t *list_consulted(const struct search *s)
{
	json_t *ids = json_array(), *step;
	const char *id;

	json_object_foreach(s->steps, id, step)
		json_array_append_new(ids, json_string(id));
	return ids;
}

int pc_report_add_origins(struct pc_store *store, json_t *summary)
{
	__cleanup(clear_search) struct search s = { store, json_object(), json_object(),
						    pc_tally_begin() };
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(summary, "takings"), i, item)
		note_first_read(&s, item);
	json_array_foreach(json_object_get(summary, "sessions"), i, item)
		PC_TRY(follow(&s, item));
	PC_TRY(name_origins(&s));
	json_object_set_new(summary, "consulted", list_consulted(&s));
	json_object_set_new(summary, "origins", pc_tally_sorted(&s.origins, "weight"));
	return 0;
}
