// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/learn.h"

#include "base/clock.h"
#include "events/render.h"
#include "forensics/suspicion.h"
#include "policy/certificates.h"
#include "policy/url.h"
#include "replay/needs.h"
#include "replay/volumes.h"

#define WARNINGS_MAX 20

struct lesson {
	struct pc_needs *needs;
	struct pc_job job;
	struct pc_calls calls;
	struct pc_suspicion suspicion;
	json_t *volumes; /* their items in the draft, by name */
	char *after;	 /* its first foreign read, or its taint */
};

static void clear_lesson(struct lesson *l)
{
	pc_calls_clear(&l->calls);
	pc_suspicion_clear(&l->suspicion);
	pc_job_clear(&l->job);
	json_decref(l->volumes);
	free(l->after);
}

static bool is_name(const char *text)
{
	return pc_draft_can_hold(text) && !pc_policy_check_name(text);
}

/* A policy can have a URL only once, however it is written. */
static const char *first_spelling(json_t *volumes, const char *top)
{
	__free char *place = pc_url_place(top);
	const char *known;
	json_t *item;

	json_object_foreach(place ? volumes : NULL, known, item) {
		__free char *other = pc_url_place(known);

		if (other && !strcmp(other, place))
			return known;
	}
	return top;
}

static json_t *need_path(struct pc_needs *needs, enum pc_draft_part part, const char *path)
{
	__free char *subject = NULL;

	if (*path == '/' && pc_draft_can_hold(path))
		return pc_needs_item(needs, part, path);
	subject = pc_format("%s %.200s", part == PC_DRAFT_VOLUMES ? "volume" : "socket", path);
	json_object_set_new(pc_needs_item(needs, PC_DRAFT_NEVER, subject), "note",
			    json_string("the path is not absolute, or not plain text"));
	return NULL;
}

static bool name_is_taken(json_t *volumes, const char *name)
{
	const char *path;
	json_t *item;

	json_object_foreach(volumes, path, item)
		if (pc_json_is(item, "name", name))
			return true;
	return false;
}

/*
 * Whom a job should trust is nothing that its calls can show, so a person has to carry that over.
 */
static void note_settings(json_t *item, const json_t *settings)
{
	static const char *const keys[] = { "preset", "write",	 "foreign",	"exec",
					    "paths",  "unknown", "pull_through" };

	for (size_t i = 0; i < PC_COUNT(keys); i++)
		if (pc_json_has(settings, keys[i]))
			json_object_set_new(item, "had_settings", json_true());
	if (pc_json_has(settings, "url") &&
	    pc_text_choice(pc_json_string(settings, "layout"), pc_layout_names) > 0)
		json_object_set(item, "layout", json_object_get(settings, "layout"));
	if (pc_json_is(settings, "write", "private") && pc_json_is(item, "note", "never written"))
		json_object_set_new(item, "note",
				    json_string("private, so writes are not recorded"));
}

static json_t *need_volume(struct lesson *l, const char *top, const json_t *settings)
{
	struct pc_needs *needs = l->needs;
	__free char *place = pc_url_place(top);

	if (!place || strchr(place, '*') || !pc_draft_can_hold(top) ||
	    (l->job.policy && !pc_json_has(settings, "url")))
		return need_path(needs, PC_DRAFT_VOLUMES, top);
	needs->has_urls = true;
	return pc_needs_item(needs, PC_DRAFT_VOLUMES,
			     first_spelling(needs->draft.parts[PC_DRAFT_VOLUMES], top));
}

static void need_volumes(struct lesson *l)
{
	const json_t *volumes = json_object_get(l->job.start, "volumes");

	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const char *path = pc_json_string(json_array_get(volumes, i), "path");
		const char *name = pc_json_string(json_array_get(volumes, i), "name");
		const json_t *settings =
			pc_job_volume_settings(&l->job, json_array_get(volumes, i));
		json_t *item = need_volume(l, path, settings);

		json_object_set(l->volumes, name, item);
		if (!pc_json_has(item, "note"))
			json_object_set_new(item, "note", json_string("never written"));
		note_settings(item, settings);
		if (!pc_json_has(item, "name") && strcmp(name, path) != 0 && is_name(name) &&
		    !name_is_taken(l->needs->draft.parts[PC_DRAFT_VOLUMES], name))
			json_object_set_new(item, "name", json_string(name));
	}
}

/* The kernel reports no use of a socket that was left open, so each may be needed. */
static void need_open_sockets(struct lesson *l)
{
	const json_t *sockets = pc_job_setting(&l->job, "sockets");

	for (size_t i = 0; i < json_array_size(sockets); i++)
		json_object_set_new(
			need_path(l->needs, PC_DRAFT_SOCKETS,
				  json_string_value(json_array_get(sockets, i)) ?: ""),
			"note", json_string("REVIEW: it was open, and its use is not recorded"));
}

/* A policy is valid only where its CAs' files are. */
static void need_authorities(struct lesson *l)
{
	const json_t *files = pc_job_setting(&l->job, "upstream_ca");

	for (size_t i = 0; i < json_array_size(files) && i < PC_POLICY_LIST_MAX; i++) {
		const char *path = json_string_value(json_array_get(files, i)) ?: "";
		__free char *subject = pc_format("upstream_ca %.200s", path), *text = NULL;

		if (*path == '/' && pc_draft_can_hold(path) && !pc_certificates_read(path, &text))
			json_object_set_new(pc_needs_item(l->needs, PC_DRAFT_CAS, path), "note",
					    json_string("REVIEW: the jobs' policy trusted it"));
		else
			json_object_set_new(
				pc_needs_item(l->needs, PC_DRAFT_NEVER, subject), "note",
				json_string("no certificate can be read from that file here"));
	}
}

static void learn_denial(struct lesson *l, const struct pc_event_row *event, const json_t *fields)
{
	__free char *subject = pc_render_subject(event->type, fields);
	__free char *reason = pc_text_get(fields, "reason");
	json_t *item = pc_needs_item(l->needs, PC_DRAFT_DENIED, subject);

	pc_programs_add(json_object_get(item, "programs"), fields);
	json_object_set_new(item, "note", json_string(reason));
}

static int learn_event(const struct pc_event_row *event, const json_t *fields, void *context)
{
	struct lesson *l = context;
	json_t *volume = json_object_get(l->volumes, pc_json_string(fields, "volume"));
	bool taint = !strcmp(event->type, "taint");

	PC_TRY(pc_suspicion_note(&l->suspicion, event, fields));
	pc_calls_add(&l->calls, event, fields, l->after,
		     pc_suspicion_of(&l->suspicion, event, fields));
	if (!strcmp(event->verdict, "deny")) {
		if (event->alert && pc_json_has(fields, "op"))
			learn_denial(l, event, fields);
		return 0;
	}
	if (pc_event_is_miss(fields))
		return 0;
	if (volume)
		pc_programs_add(json_object_get(volume, "programs"), fields);
	if (volume && !strcmp(event->type, "file"))
		json_object_set_new(volume, "note", json_string("written"));
	if (!l->after && (taint || !strcmp(event->type, "foreign"))) {
		__free char *subject = pc_render_subject(event->type, fields);

		l->after = pc_format("%s: %s", taint ? "a taint" : "a foreign read", subject);
	}
	return 0;
}

/* Without them, a job would hold its real tokens and write anywhere. */
static void warn_of_other_keys(const struct pc_job *job, json_t *warnings)
{
	static const char *const keys[] = { "credentials", "filesystem", "approvals" };

	for (size_t i = 0; i < PC_COUNT(keys); i++) {
		json_auto_t *warning = json_sprintf(
			"the jobs' policy had '%s', which is not learned; copy it from there",
			keys[i]);

		if (pc_json_has(job->policy, keys[i]) && !pc_json_contains(warnings, warning))
			json_array_append(warnings, warning);
	}
}

static int learn_job(struct pc_needs *needs, struct pc_jobs *jobs, const struct pc_session_row *row,
		     json_t *warnings)
{
	__cleanup(clear_lesson) struct lesson l = { needs, .suspicion = { jobs->store, row->id },
						    .volumes = json_object() };

	PC_TRY(pc_job_open(&l.job, jobs, row));
	pc_calls_init(&l.calls, &l.job);
	if (!l.job.policy && json_array_size(json_object_get(l.job.start, "volumes")))
		json_array_append_new(
			l.job.gaps,
			json_string(
				"its policy is not on record, so neither is what its volumes expect"));
	need_volumes(&l);
	need_open_sockets(&l);
	need_authorities(&l);
	warn_of_other_keys(&l.job, warnings);
	PC_TRY(pc_job_read(jobs, &l.job, learn_event, &l));
	pc_needs_add(needs, &l.calls);
	for (size_t i = 0; i < json_array_size(l.job.gaps); i++) {
		if (json_array_size(warnings) == WARNINGS_MAX)
			json_array_append_new(warnings, json_string("further gaps are not listed"));
		if (json_array_size(warnings) < WARNINGS_MAX)
			json_array_append_new(
				warnings,
				json_sprintf("rules may be missing for %s: %s", l.job.name,
					     json_string_value(json_array_get(l.job.gaps, i))));
	}
	return 0;
}

static void learn_group(struct pc_draft *draft, const pc_session_rows *rows)
{
	const char *group = pc_json_string(rows->items[0].details, "group");

	pc_vec_each(row, rows) {
		if (pc_json_is(row->details, "group", group))
			continue;
		json_array_append_new(draft->remarks,
				      json_string("They are of different groups, so none is set."));
		return;
	}
	draft->group = is_name(group) ? pc_strdup(group) : NULL;
}

static void tell_sources(struct pc_draft *draft, const pc_session_rows *rows)
{
	const struct pc_session_row *first = rows->items, *last = first + rows->len - 1;
	__free char *line = NULL;

	if (first == last)
		line = pc_format("Learned from the session %s, started %.19sZ.", first->name,
				 pc_time_format(first->started).text);
	else
		line = pc_format("Learned from %zu sessions, started from %.19sZ to %.19sZ.",
				 rows->len, pc_time_format(first->started).text,
				 pc_time_format(last->started).text);
	json_array_append_new(draft->remarks, pc_json_text(line));
}

static bool has_uninspected_rule(const struct pc_needs *needs)
{
	const char *rule;
	json_t *item;

	json_object_foreach(needs->draft.parts[PC_DRAFT_ALLOW], rule, item)
		if (!pc_json_has(item, "http"))
			return true;
	return false;
}

static void tell_of_requests(struct pc_needs *needs, json_t *warnings)
{
	bool any = json_object_size(needs->requests);

	if (!needs->has_urls && !(any && needs->drafts_requests))
		json_object_clear(needs->draft.parts[PC_DRAFT_CAS]);
	if (any && !needs->drafts_requests)
		json_array_append_new(
			needs->draft.remarks,
			json_string(
				"Requests were recorded, but this draft has no request rules, so it allows every request to its hosts. 'policy learn --http' drafts them."));
	else if (!any && needs->drafts_requests)
		json_array_append_new(
			warnings,
			json_string(
				"no requests were recorded, so there are no request rules. To record them, write a host's rule as {host: NAME, http: log}, run the job under that policy, and learn again"));
	else if (needs->drafts_requests && has_uninspected_rule(needs))
		json_array_append_new(
			needs->draft.remarks,
			json_string(
				"A host without an http key was not inspected. To record its requests, give it 'http: log' and learn again."));
}

int pc_learn_policy(struct pc_jobs *jobs, bool request_rules, char **text, json_t *warnings)
{
	__cleanup(pc_needs_clear) struct pc_needs needs;
	json_t *remarks;

	pc_needs_init(&needs);
	needs.drafts_requests = request_rules;
	remarks = needs.draft.remarks;
	PC_TRY(pc_jobs_gaps(jobs, warnings));
	pc_vec_each(row, &jobs->rows)
		PC_TRY(learn_job(&needs, jobs, row, warnings));
	pc_progress_end(&jobs->progress);
	PC_TRY(pc_needs_finish(&needs));

	tell_sources(&needs.draft, &jobs->rows);
	learn_group(&needs.draft, &jobs->rows);
	tell_of_requests(&needs, warnings);
	if (needs.unread)
		json_array_append_new(
			remarks,
			json_string(
				"Server names and proxy targets are read only where a rule allows the call. To check them, audit under this draft and learn again."));
	for (size_t i = 0; i < json_array_size(warnings); i++)
		json_array_append_new(remarks,
				      json_sprintf("WARNING: %s",
						   json_string_value(json_array_get(warnings, i))));
	return pc_draft_format(&needs.draft, text);
}
