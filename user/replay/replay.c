// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/replay.h"

#include "base/clock.h"
#include "events/render.h"
#include "replay/judge.h"
#include "replay/volumes.h"

#define DENIALS_MAX 100	 /* that are listed for one job */
#define REQUESTS_NAMED 5 /* of those, for one method, host and reason */

struct replay {
	struct pc_volume_judge *volumes;
	struct pc_job job;
	struct pc_calls calls;
	json_t *denials; /* by what and why */
	json_t *named;	 /* how many requests of each kind have been denied */
	bool more;
	char *taint; /* its cause */
};

static void clear_replay(struct replay *r)
{
	pc_calls_clear(&r->calls);
	pc_job_clear(&r->job);
	json_decref(r->denials);
	json_decref(r->named);
	free(r->taint);
}

/* Returns the denial's set of programs, or NULL if there is no room for it. */
static json_t *add_denial(struct replay *r, const char *what, const char *why, bool after_taint)
{
	__free char *key = pc_format("%s\n%s", what, why);

	if (!json_object_get(r->denials, key) && json_object_size(r->denials) == DENIALS_MAX)
		r->more = true;
	else if (!json_object_get(r->denials, key))
		json_object_set_new_nocheck(
			r->denials, key,
			json_pack("{s:o,s:{},s:o,s:b}", "what", pc_json_text(what), "programs",
				  "reason", pc_json_text(why), "after_taint", after_taint));
	return json_object_get(json_object_get(r->denials, key), "programs");
}

/* What stands for a request once enough of its kind have been named; until then NULL. */
static char *fold_request(struct replay *r, const struct pc_call *call, const char *why)
{
	__free char *host = pc_target_format(&call->asked), *key = NULL;
	__free char *method = pc_text_escape(call->method, strlen(call->method));
	__free char *rest = pc_format("request %.40s %s, other paths", method, host);

	key = pc_format("%s\n%s", rest, why);
	json_object_set_new_nocheck(r->named, key, json_integer(pc_json_number(r->named, key) + 1));
	return pc_json_number(r->named, key) > REQUESTS_NAMED ? pc_take(rest) : NULL;
}

static void deny_call(const struct pc_call *call, const char *why, void *context)
{
	__free char *rest = call->kind == PC_CALL_HTTP ? fold_request(context, call, why) : NULL;
	__free char *shown = pc_text_escape(why, strlen(why));

	pc_programs_merge(add_denial(context, rest ?: call->subject, shown, call->after),
			  call->programs);
}

static int replay_event(const struct pc_event_row *event, const json_t *fields, void *context)
{
	__free char *subject = NULL, *why = NULL;
	struct pc_file_verdict verdict;
	struct replay *r = context;

	pc_calls_add(&r->calls, event, fields, r->taint, NULL);
	PC_TRY(pc_volume_judge_event(r->volumes, &r->job, event, fields, &verdict));
	if (verdict.response < PC_RESPOND_TAINT)
		return 0;
	subject = pc_render_subject(event->type, fields);
	if (verdict.response == PC_RESPOND_TAINT) {
		r->taint = r->taint ?: pc_take(subject);
		return 0;
	}
	why = pc_format("%s%s", verdict.why,
			verdict.response == PC_RESPOND_KILL ? ", and the job is killed" : "");
	pc_programs_add(add_denial(r, subject, why, r->taint), fields);
	return 0;
}

/* The kernel reports no use of a socket that was left open. */
static void add_socket_gaps(const struct pc_job *job, const struct pc_policy *policy)
{
	const json_t *sockets = pc_job_setting(job, "sockets");

	for (size_t i = 0; i < json_array_size(sockets); i++) {
		const char *path = json_string_value(json_array_get(sockets, i)) ?: "";
		__free char *shown = pc_text_escape(path, strlen(path));

		if (!pc_strings_contain(&policy->sockets, path))
			json_array_append_new(
				job->gaps,
				json_sprintf("its use of the socket %s was not recorded", shown));
	}
}

static json_t *outcome_of(const struct replay *r)
{
	const struct pc_session_row *row = r->job.row;
	__free char *node = pc_text_escape(row->node, strlen(row->node));
	json_t *denials = json_array(), *denial, *value;
	const char *key, *name;

	json_object_foreach(r->denials, key, denial) {
		json_t *programs = json_array();

		json_object_foreach(json_object_get(denial, "programs"), name, value)
			json_array_append_new(programs, json_string(name));
		json_object_set_new(denial, "programs", programs);
		json_array_append(denials, denial);
	}
	return json_pack("{s:s,s:o,s:s,s:s,s:b,s:s?,s:o,s:b,s:O}", "session", r->job.name,
			 "session_id", pc_json_from_id(row->id), "node", node, "started",
			 pc_time_format(row->started).text, "broken", json_array_size(denials) > 0,
			 "tainted", r->taint, "denials", denials, "more_denials", r->more, "gaps",
			 r->job.gaps);
}

static int seek_taint(const struct pc_event_row *event, const json_t *fields, void *context)
{
	struct pc_file_verdict verdict;
	struct replay *r = context;

	return pc_volume_judge_event(r->volumes, &r->job, event, fields, &verdict);
}

static bool any_overlap(const pc_session_rows *rows)
{
	for (size_t i = 1; i < rows->len; i++)
		if (!rows->items[i - 1].ended || rows->items[i - 1].ended > rows->items[i].started)
			return true;
	return false;
}

/* A job can take the work of one that started after it, so all taints must be known first. */
static int settle_taints(struct pc_jobs *jobs, struct pc_volume_judge *volumes)
{
	uint64_t before;

	do {
		before = volumes->taints_found;
		pc_vec_each(row, &jobs->rows) {
			__cleanup(clear_replay) struct replay r = { volumes };

			PC_TRY(pc_job_open(&r.job, jobs, row));
			PC_TRY(pc_job_read(jobs, &r.job, seek_taint, &r));
		}
	} while (volumes->taints_found != before);
	return 0;
}

int pc_replay(struct pc_jobs *jobs, const struct pc_policy *policy, pc_outcome_visitor *visit,
	      void *context)
{
	__cleanup(pc_volume_judge_clear) struct pc_volume_judge volumes = { 0 };

	PC_TRY(pc_volume_judge_init(&volumes, policy, jobs->store));
	if (pc_volume_judge_can_taint(&volumes) && any_overlap(&jobs->rows))
		PC_TRY(settle_taints(jobs, &volumes));
	pc_vec_each(row, &jobs->rows) {
		__cleanup(clear_replay) struct replay r = { &volumes, .denials = json_object(),
							    .named = json_object() };
		json_auto_t *outcome = NULL;

		PC_TRY(pc_job_open(&r.job, jobs, row));
		pc_calls_init(&r.calls, &r.job);
		PC_TRY(pc_job_read(jobs, &r.job, replay_event, &r));
		pc_judge_calls(policy, &r.calls, deny_call, &r);
		pc_judge_request_gaps(policy, &r.calls);
		pc_volume_judge_gaps(&volumes, &r.job);
		add_socket_gaps(&r.job, policy);
		outcome = outcome_of(&r);
		pc_progress_end(&jobs->progress);
		visit(outcome, context);
	}
	return 0;
}
