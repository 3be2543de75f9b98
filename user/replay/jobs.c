// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/jobs.h"

#include <inttypes.h>

#include "events/render.h"
#include "store/lineage.h"
#include "store/retention.h"

#define PROGRAMS_MAX 5
#define PROGRAM_LEN_MAX 64
#define OTHER_PROGRAMS "others"

static bool matches(const struct pc_session_row *row, const struct pc_job_filter *filter)
{
	return pc_session_filter_takes(&filter->set, row->id, row->details) &&
	       (!filter->since || row->started >= filter->since) &&
	       (!filter->until || row->started <= filter->until);
}

static int find_named(struct pc_store *store, const pc_strings *names, pc_session_rows *rows)
{
	pc_vec_each(name, names) {
		struct pc_session_row row;

		PC_TRY(pc_store_find_session(store, *name, &row));
		pc_vec_push(rows, row);
	}
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct pc_session_row *a = left, *b = right;

	return (a->started > b->started) - (a->started < b->started) ?:
		       (a->id > b->id) - (a->id < b->id);
}

int pc_jobs_select(struct pc_jobs *jobs, struct pc_store *store, const struct pc_job_filter *filter)
{
	__session_rows pc_session_rows rows = { 0 };
	uint64_t previous = 0;

	*jobs = (struct pc_jobs){ store, .progress = pc_progress_begin("replaying") };
	PC_TRY(filter->sessions->len ? find_named(store, filter->sessions, &rows) :
				       pc_store_list_sessions(store, true, &rows));
	if (rows.len)
		qsort(rows.items, rows.len, sizeof(*rows.items), compare_rows);
	pc_vec_each(row, &rows) {
		if (row->id == previous || !matches(row, filter))
			continue;
		previous = row->id;
		pc_vec_push(&jobs->rows, *row);
		*row = (struct pc_session_row){ 0 };
	}
	return jobs->rows.len ?
		       0 :
		       pc_fail(ENOENT,
			       "no recorded session matches; 'portcullis ps --all' lists them");
}

void pc_jobs_clear(struct pc_jobs *jobs)
{
	pc_progress_end(&jobs->progress);
	pc_session_rows_clear(&jobs->rows);
}

int pc_jobs_gaps(const struct pc_jobs *jobs, json_t *gaps)
{
	json_auto_t *rows = json_array();

	PC_TRY(pc_store_gaps(jobs->store, rows));
	for (size_t i = 0; i < json_array_size(rows); i++) {
		__free char *reason = pc_text_get(json_array_get(rows, i), "reason");

		json_array_append_new(gaps, json_string(reason));
	}
	return 0;
}

static int keep_start(const struct pc_event_row *event, void *context)
{
	struct pc_job *job = context;

	job->start = job->start ?: pc_render_fields(event);
	return 0;
}

static int find_gaps(struct pc_job *job, struct pc_store *store)
{
	json_auto_t *losses = json_array();
	int64_t expired = 0;

	PC_TRY(pc_store_losses(store, job->row->id, losses));
	for (size_t i = 0; i < json_array_size(losses); i++) {
		const json_t *loss = json_array_get(losses, i);
		__free char *reason = pc_text_get(loss, "reason");
		int64_t count = pc_json_number(loss, "count");

		json_array_append_new(
			job->gaps, count ? json_sprintf("%" PRId64 " of its events were lost: %s",
							count, reason) :
					   json_sprintf("events may have been lost: %s", reason));
	}
	PC_TRY(pc_store_count_expired(store, job->row->id, &expired));
	if (expired)
		json_array_append_new(job->gaps,
				      json_sprintf("%" PRId64
						   " of its events have expired or are missing",
						   expired));
	if (!job->row->ended)
		json_array_append_new(job->gaps,
				      json_string("it is still running, or its end is missing"));
	return 0;
}

int pc_job_open(struct pc_job *job, const struct pc_jobs *jobs, const struct pc_session_row *row)
{
	json_auto_t *types = json_pack("[s]", "session_start");
	struct pc_event_query query = { row->id, types, .order = PC_BY_SEQ };

	*job = (struct pc_job){ row, pc_text_escape(row->name, strlen(row->name)),
				.gaps = json_array() };
	PC_TRY(pc_store_query_events(jobs->store, &query, keep_start, job));
	job->policy = json_incref(json_object_get(job->start, "policy"));
	if (!json_is_object(job->policy)) {
		json_decref(pc_take(job->policy));
		PC_TRY(pc_store_get_policy(
			jobs->store, pc_json_string(row->details, "policy_digest"), &job->policy));
	}
	return find_gaps(job, jobs->store);
}

void pc_job_clear(struct pc_job *job)
{
	free(job->name);
	json_decref(job->start);
	json_decref(job->policy);
	json_decref(job->gaps);
}

const json_t *pc_job_setting(const struct pc_job *job, const char *key)
{
	return json_object_get(json_object_get(job->policy, "network"), key);
}

struct reading {
	struct pc_jobs *jobs;
	pc_job_visitor *visit;
	void *context;
};

static int read_event(const struct pc_event_row *event, void *context)
{
	struct reading *r = context;
	json_auto_t *fields = pc_render_fields(event);

	pc_progress_step(&r->jobs->progress, ++r->jobs->events, -1);
	return r->visit(event, fields, r->context);
}

int pc_job_read(struct pc_jobs *jobs, const struct pc_job *job, pc_job_visitor *visit,
		void *context)
{
	json_auto_t *types = pc_event_types_with(PC_IS_REPLAYED);
	struct pc_event_query query = { job->row->id, types, .order = PC_BY_SEQ };

	return pc_store_query_events(jobs->store, &query, read_event,
				     &(struct reading){ jobs, visit, context });
}

static void add_program(json_t *programs, const char *name)
{
	if (!json_object_get(programs, name))
		json_object_set(programs,
				json_object_size(programs) < PROGRAMS_MAX ? name : OTHER_PROGRAMS,
				json_true());
}

void pc_programs_add(json_t *programs, const json_t *fields)
{
	__free char *comm = pc_text_get(fields, "comm");

	add_program(programs, *comm && strlen(comm) <= PROGRAM_LEN_MAX ? comm : "?");
}

void pc_programs_merge(json_t *programs, json_t *more)
{
	const char *name;
	json_t *value;

	json_object_foreach(more, name, value)
		add_program(programs, name);
}

char *pc_programs_format(json_t *programs)
{
	char *text = pc_strdup("");
	const char *name;
	json_t *value;

	json_object_foreach(programs, name, value) {
		__free char *before = text;

		text = pc_format("%s%s%s", before, *before ? ", " : "", name);
	}
	return text;
}

bool pc_json_lists(const json_t *list, const char *text)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!strcmp(json_string_value(json_array_get(list, i)) ?: "", text))
			return *text;
	return false;
}
