// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/volumes.h"

#include "base/clock.h"
#include "policy/url.h"
#include "store/lineage.h"
#include "store/quarantine.h"

int pc_volume_judge_init(struct pc_volume_judge *judge, const struct pc_policy *policy,
			 struct pc_store *store)
{
	json_auto_t *rows = json_array();

	*judge = (struct pc_volume_judge){ policy, store, .writers = json_object(),
					   .distrusted = json_object(), .taints = json_object() };
	PC_TRY(pc_store_distrusted(store, rows));
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_object_set(judge->distrusted, pc_json_string(json_array_get(rows, i), "id"),
				json_true());
	pc_vec_each(volume, &policy->volumes) {
		struct pc_volume_patterns *patterns;

		pc_vec_push(&judge->patterns, (struct pc_volume_patterns){ 0 });
		patterns = &judge->patterns.items[judge->patterns.len - 1];
		PC_TRY(pc_glob_compile(&volume->ignore, "", &patterns->ignore));
		PC_TRY(pc_path_matcher_init(&patterns->paths, volume));
	}
	return 0;
}

void pc_volume_judge_clear(struct pc_volume_judge *judge)
{
	pc_vec_each(patterns, &judge->patterns) {
		free(patterns->ignore);
		pc_path_matcher_clear(&patterns->paths);
	}
	free(judge->patterns.items);
	json_decref(judge->writers);
	json_decref(judge->distrusted);
	json_decref(judge->taints);
}

static enum pc_response strongest_of(const struct pc_policy_volume *volume)
{
	struct pc_access strictest = pc_volume_strictest(volume);

	return pc_response_stronger(strictest.foreign, strictest.exec);
}

bool pc_volume_judge_can_taint(const struct pc_volume_judge *judge)
{
	pc_vec_each(volume, &judge->policy->volumes)
		if (strongest_of(volume) >= PC_RESPOND_TAINT)
			return true;
	return judge->policy->secrets.len && judge->policy->volumes.len;
}

/* What of @path lies below @directory, or NULL if it is not within. */
static char *below(const char *path, const char *directory)
{
	__free char *inner = pc_path_tidy(path), *outer = pc_path_tidy(directory);

	if (!strcmp(outer, "."))
		return pc_take(inner);
	return pc_path_is_within(inner, outer) ? pc_path_tidy(inner + strlen(outer)) : NULL;
}

static bool is_within(const char *path, const char *directory)
{
	__free char *rest = below(path, directory);

	return rest;
}

/* The same for @path in the volume at @top, and the volume at @other. Either may be a URL. */
static char *below_volume(const char *top, const char *path, const char *other)
{
	__free char *place = pc_url_place(top), *other_place = pc_url_place(other);
	__free char *whole = pc_format("%s/%s", place ?: top, path);

	return !place == !other_place ? below(whole, other_place ?: other) : NULL;
}

/* A policy has a URL under a key of its own. `session_start` has it as the `path`. */
static const char *top_of(const json_t *volume)
{
	return pc_json_string(volume, pc_json_has(volume, "url") ? "url" : "path");
}

static const json_t *find_named(const json_t *volumes, const char *name)
{
	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const json_t *volume = json_array_get(volumes, i);

		if (!strcmp(json_string_value(json_object_get(volume, "name")) ?: top_of(volume),
			    name))
			return volume;
	}
	return NULL;
}

/* `session_start` lists the directories in the order of the recorded policy, and then the URLs. */
static const json_t *find_in_order(const json_t *written, size_t index)
{
	for (int urls = 0; urls < 2; urls++)
		for (size_t i = 0; i < json_array_size(written); i++)
			if (pc_json_has(json_array_get(written, i), "url") == urls && !index--)
				return json_array_get(written, i);
	return NULL;
}

const json_t *pc_job_volume_settings(const struct pc_job *job, const json_t *recorded)
{
	const json_t *started = json_object_get(job->start, "volumes");
	const json_t *written = json_object_get(job->policy, "volumes");

	for (size_t i = 0;
	     json_array_size(started) == json_array_size(written) && i < json_array_size(started);
	     i++)
		if (json_array_get(started, i) == recorded)
			return find_in_order(written, i);
	return find_named(written, pc_json_string(recorded, "name"));
}

/* A volume has another path on another node, and its recorded path has its links resolved. */
static bool is_same(const struct pc_job *job, const struct pc_policy_volume *volume,
		    const json_t *recorded)
{
	return pc_json_is(recorded, "name", volume->name ?: volume->path) ||
	       !strcmp(top_of(pc_job_volume_settings(job, recorded)), volume->path);
}

/* The innermost volume that has the event's file, and the path within it. */
static const struct pc_policy_volume *locate(const struct pc_policy *policy,
					     const struct pc_job *job, const json_t *fields,
					     const char *key, char **path)
{
	const char *name = pc_json_string(fields, "volume"), *inner = pc_json_string(fields, key);
	const json_t *recorded = find_named(json_object_get(job->start, "volumes"), name);
	const char *top = recorded ? top_of(recorded) : name;
	const struct pc_policy_volume *best = NULL;

	pc_vec_each(volume, &policy->volumes) {
		bool same = !strcmp(volume->name ?: volume->path, name) ||
			    is_same(job, volume, recorded);
		__free char *rest =
			same ? pc_path_tidy(inner) : below_volume(top, inner, volume->path);

		if (!rest || (best && strlen(rest) >= strlen(*path)))
			continue;
		free(*path);
		*path = pc_take(rest);
		best = volume;
	}
	return best && best->has_mode && best->audit ? NULL : best;
}

static const struct pc_volume_patterns *patterns_of(const struct pc_volume_judge *judge,
						    const struct pc_policy_volume *volume)
{
	return &judge->patterns.items[volume - judge->policy->volumes.items];
}

/* A file that is used through a name outside the volume has the volume's own settings. */
static struct pc_access access_at(const struct pc_volume_judge *judge,
				  const struct pc_policy_volume *volume, const json_t *fields,
				  const char *path)
{
	return pc_volume_access(
		volume, pc_json_has(fields, "outside") ?
				0 :
				pc_path_matcher_find(&patterns_of(judge, volume)->paths, path));
}

static bool denies_write(const struct pc_volume_judge *judge, const struct pc_job *job,
			 const json_t *fields, const char *key)
{
	__free char *path = NULL;
	const struct pc_policy_volume *volume = locate(judge->policy, job, fields, key, &path);

	return volume && access_at(judge, volume, fields, path).write == PC_WRITE_DENY;
}

/* Its group is "" if it has none, and null if the session is not in the record. */
static int find_writer(struct pc_volume_judge *judge, const json_t *fields, const json_t **writer)
{
	const char *id = pc_json_string(fields, "writer_id");
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *taint = NULL;

	if (!json_object_get(judge->writers, id)) {
		int result =
			pc_store_get_session(judge->store, pc_json_id(fields, "writer_id"), &row);

		if (result != -ENOENT)
			PC_TRY(result ?: pc_store_taint_of(judge->store, row.id, &taint));
		json_object_set_new(judge->writers, id,
				    json_pack("{s:s?,s:O*}", "group",
					      result ? NULL : pc_json_string(row.details, "group"),
					      "tainted_at", json_object_get(taint, "at")));
	}
	*writer = json_object_get(judge->writers, id);
	return 0;
}

static bool wrote_after(const json_t *fields, const json_t *time)
{
	int64_t written;

	return time && !pc_time_parse(pc_json_string(fields, "written"), &written) &&
	       written >= json_integer_value(time);
}

/* The reason `ignored` hides a taint, so the writer's own record counts too. */
static bool wrote_tainted(const struct pc_volume_judge *judge, const json_t *fields,
			  const json_t *writer)
{
	return pc_json_is(fields, "reason_code", "tainted_writer") ||
	       wrote_after(fields,
			   json_object_get(judge->taints, pc_json_string(fields, "writer_id"))) ||
	       (pc_json_is(fields, "reason_code", "ignored") &&
		wrote_after(fields, json_object_get(writer, "tainted_at")));
}

/* Whether it trusts every group that the job's own policy did in that volume. */
static bool trusts_as_much(const struct pc_job *job, const struct pc_access *access,
			   const json_t *fields)
{
	const json_t *recorded = find_named(json_object_get(job->start, "volumes"),
					    pc_json_string(fields, "volume"));
	const json_t *groups = json_object_get(pc_job_volume_settings(job, recorded), "trust");

	for (size_t i = 0; i < json_array_size(groups); i++)
		if (!pc_strings_contain(&access->trust,
					json_string_value(json_array_get(groups, i)) ?: ""))
			return false;
	return json_array_size(groups);
}

/*
 * Why a writer of @group is not trusted, or NULL. Of one that is not in the record, only its
 * standing then is known. --group and a config's rule override a policy's group, and the record
 * does not say where the job's came from. So if the two differ, the writer must be trusted under
 * each.
 */
static const char *distrust_of(const struct pc_volume_judge *judge, const struct pc_job *job,
			       const struct pc_access *access, const json_t *fields,
			       const char *group)
{
	static const char *const untrusted = "the writer is not trusted";
	const char *recorded = pc_json_string(job->row->details, "group");

	if (pc_json_is(fields, "reason_code", "distrusted") ||
	    json_object_get(judge->distrusted, pc_json_string(fields, "writer_id")))
		return "the writer is distrusted";
	if (access->trusts_nobody)
		return "trust: nobody";
	if (!group && pc_json_is(fields, "reason_code", "trusted"))
		return trusts_as_much(job, access, fields) ? NULL : untrusted;
	if (!group)
		group = pc_json_is(fields, "reason_code", "own_group") ? recorded : "";
	if (pc_access_trusts(access, "", group))
		return NULL;
	if (!*group || strcmp(group, judge->policy->group ?: recorded) != 0)
		return untrusted;
	return *recorded && strcmp(group, recorded) != 0 ?
		       "the writer is not in the group that the job ran in, which --group or a config may give it again" :
		       NULL;
}

/* A listing does not say which names it took, only that all were ignored. */
static bool is_ignored(const struct pc_volume_judge *judge, const struct pc_policy_volume *volume,
		       const json_t *fields, const char *path)
{
	return pc_glob_covers(patterns_of(judge, volume)->ignore, path) ||
	       (volume->ignore.len && pc_json_is(fields, "op", "list") &&
		pc_json_is(fields, "reason_code", "ignored"));
}

/* Why what the job took is foreign, or NULL. @writer is NULL if it is not known. */
static const char *why_foreign(const struct pc_volume_judge *judge, const struct pc_job *job,
			       const struct pc_access *access, const json_t *fields,
			       const json_t *writer)
{
	if (pc_json_is(fields, "reason_code", "unrecorded"))
		return "its label may have been lost";
	if (wrote_tainted(judge, fields, writer))
		return "the writer was tainted";
	return writer ? distrust_of(judge, job, access, fields,
				    json_string_value(json_object_get(writer, "group"))) :
			NULL;
}

static int judge_taking(struct pc_volume_judge *judge, const struct pc_job *job,
			const json_t *fields, struct pc_file_verdict *verdict)
{
	__free char *path = NULL;
	const struct pc_policy_volume *volume = locate(judge->policy, job, fields, "path", &path);
	const json_t *writer = NULL;
	struct pc_access access;

	if (!volume)
		return 0;
	access = access_at(judge, volume, fields, path);
	if (pc_json_has(fields, "writer_id"))
		PC_TRY(find_writer(judge, fields, &writer));
	if (!is_ignored(judge, volume, fields, path)) {
		verdict->why = why_foreign(judge, job, &access, fields, writer);
		if (!verdict->why && volume->unknown_is_foreign &&
		    (!writer || pc_json_has(fields, "changed_outside")))
			verdict->why = "unknown: foreign";
	}
	if (verdict->why)
		verdict->response = access.foreign;
	if (writer && access.has_exec && pc_json_is(fields, "op", "exec")) {
		verdict->why = verdict->why ?: "it runs what another session wrote";
		verdict->response = pc_response_stronger(verdict->response, access.exec);
	}
	/*
	 * The tool gets it anew, which the record does not show. Not so a program or a registry's.
	 */
	if (verdict->response == PC_RESPOND_MISS)
		verdict->response =
			pc_json_is(fields, "op", "exec") || volume->layout != PC_LAYOUT_PATH ?
				PC_RESPOND_DENY :
				PC_RESPOND_LOG;
	return 0;
}

static struct pc_file_verdict judge_secret(const struct pc_policy *policy, const char *path)
{
	const struct pc_policy_secret *best = NULL;

	pc_vec_each(secret, &policy->secrets)
		if (is_within(path, secret->path) && (!best || is_within(secret->path, best->path)))
			best = secret;
	return (struct pc_file_verdict){ best ? best->read : PC_RESPOND_LOG,
					 "it is under secrets" };
}

static void note_taint(struct pc_volume_judge *judge, uint64_t session, int64_t time)
{
	json_auto_t *id = pc_json_from_id(session);
	const json_t *known = json_object_get(judge->taints, json_string_value(id));

	if (known && json_integer_value(known) <= time)
		return;
	json_object_set_new(judge->taints, json_string_value(id), json_integer(time));
	judge->taints_found++;
}

int pc_volume_judge_event(struct pc_volume_judge *judge, const struct pc_job *job,
			  const struct pc_event_row *event, const json_t *fields,
			  struct pc_file_verdict *verdict)
{
	const struct pc_policy *policy = judge->policy;

	*verdict = (struct pc_file_verdict){ PC_RESPOND_LOG };
	if (!strcmp(event->verdict, "deny") || pc_json_is(fields, "reason_code", "link_out") ||
	    pc_event_is_miss(fields))
		return 0;
	if (!strcmp(event->type, "file") &&
	    (denies_write(judge, job, fields, "path") ||
	     (pc_json_has(fields, "from") && denies_write(judge, job, fields, "from"))))
		*verdict = (struct pc_file_verdict){ PC_RESPOND_DENY, "write: deny" };
	else if (!strcmp(event->type, "secret"))
		*verdict = judge_secret(policy, pc_json_string(fields, "path"));
	else if (pc_event_type_has(event->type, PC_IS_READ))
		PC_TRY(judge_taking(judge, job, fields, verdict));
	if (verdict->response == PC_RESPOND_TAINT)
		note_taint(judge, job->row->id, event->time);
	return 0;
}

static const json_t *find_covering(const struct pc_job *job, const struct pc_policy_volume *volume)
{
	const json_t *volumes = json_object_get(job->start, "volumes");

	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const json_t *recorded = json_array_get(volumes, i);
		__free char *rest = below_volume(volume->path, "", top_of(recorded));

		if (rest || is_same(job, volume, recorded))
			return recorded;
	}
	return NULL;
}

static bool watched_secret(const struct pc_job *job, const char *path)
{
	const json_t *secrets = json_object_get(job->policy, "secrets");

	for (size_t i = 0; i < json_array_size(secrets); i++)
		if (is_within(path, pc_json_string(json_array_get(secrets, i), "path")))
			return true;
	return false;
}

static void add_gap(const struct pc_job *job, const char *what, const char *path)
{
	__free char *shown = pc_text_escape(path, strlen(path));

	json_array_append_new(job->gaps, json_sprintf("%s %s was not recorded", what, shown));
}

/* These two keys say which names a request reads and writes. */
static bool names_alike(const struct pc_policy_volume *volume, const json_t *settings)
{
	json_auto_t *stated = pc_policy_volume_to_json(volume);
	const json_t *pulled = json_object_get(stated, "pull_through");

	return pc_json_is(settings, "layout", pc_json_string(stated, "layout")) &&
	       (!pulled || json_equal(pulled, json_object_get(settings, "pull_through")));
}

void pc_volume_judge_gaps(const struct pc_volume_judge *judge, const struct pc_job *job)
{
	pc_vec_each(volume, &judge->policy->volumes) {
		const json_t *recorded = find_covering(job, volume);
		bool acts = strongest_of(volume) >= PC_RESPOND_TAINT;

		if (!recorded && (acts || pc_volume_strictest(volume).write == PC_WRITE_DENY))
			add_gap(job, "its use of the volume", volume->path);
		else if (acts && !names_alike(volume, pc_job_volume_settings(job, recorded)))
			add_gap(job, "what this layout and pull_through make of its use of",
				volume->path);
		else if (acts && volume->unknown_is_foreign &&
			 !pc_json_is(pc_job_volume_settings(job, recorded), "unknown", "foreign"))
			add_gap(job, "what it took from unknown writers in", volume->path);
		if (pc_json_is(pc_job_volume_settings(job, recorded), "write", "private") &&
		    volume->access.write != PC_WRITE_PRIVATE)
			add_gap(job, "what it wrote to its private copy of", volume->path);
	}
	pc_vec_each(secret, &judge->policy->secrets)
		if (secret->read >= PC_RESPOND_TAINT && !watched_secret(job, secret->path))
			add_gap(job, "its use of the secret", secret->path);
}
