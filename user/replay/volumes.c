// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/volumes.h"

#include "base/clock.h"

int pc_volume_judge_init(struct pc_volume_judge *judge, const struct pc_policy *policy,
			 struct pc_store *store)
{
	*judge = (struct pc_volume_judge){ policy, store, .groups = json_object(),
					   .taints = json_object() };
	pc_vec_each(volume, &policy->volumes) {
		struct pc_glob *glob;

		PC_TRY(pc_glob_compile(&volume->ignore, "", &glob));
		pc_vec_push(&judge->ignores, glob);
	}
	return 0;
}

void pc_volume_judge_clear(struct pc_volume_judge *judge)
{
	pc_vec_each(glob, &judge->ignores)
		free(*glob);
	free(judge->ignores.items);
	json_decref(judge->groups);
	json_decref(judge->taints);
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

static const json_t *find_named(const json_t *volumes, const char *name)
{
	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const json_t *volume = json_array_get(volumes, i);

		if (pc_json_is(volume, pc_json_has(volume, "name") ? "name" : "path", name))
			return volume;
	}
	return NULL;
}

/* Its entry in the recorded policy, which lists the volumes in the order of `session_start`. */
static const json_t *settings_of(const struct pc_job *job, const json_t *recorded)
{
	const json_t *started = json_object_get(job->start, "volumes");
	const json_t *written = json_object_get(job->policy, "volumes");

	for (size_t i = 0;
	     json_array_size(started) == json_array_size(written) && i < json_array_size(started);
	     i++)
		if (json_array_get(started, i) == recorded)
			return json_array_get(written, i);
	return find_named(written, pc_json_string(recorded, "name"));
}

/* A volume has another path on another node, and its recorded path has its links resolved. */
static bool is_same(const struct pc_job *job, const struct pc_policy_volume *volume,
		    const json_t *recorded)
{
	return pc_json_is(recorded, "name", volume->name ?: volume->path) ||
	       pc_json_is(settings_of(job, recorded), "path", volume->path);
}

/* The innermost volume that has the event's file, and the path within it. */
static const struct pc_policy_volume *locate(const struct pc_policy *policy,
					     const struct pc_job *job, const json_t *fields,
					     const char *key, char **path)
{
	const char *name = pc_json_string(fields, "volume"), *inner = pc_json_string(fields, key);
	const json_t *recorded = find_named(json_object_get(job->start, "volumes"), name);
	__free char *whole =
		pc_format("%s/%s", recorded ? pc_json_string(recorded, "path") : name, inner);
	const struct pc_policy_volume *best = NULL;

	pc_vec_each(volume, &policy->volumes) {
		bool same = !strcmp(volume->name ?: volume->path, name) ||
			    is_same(job, volume, recorded);
		__free char *rest = same ? pc_path_tidy(inner) : below(whole, volume->path);

		if (!rest || (best && strlen(rest) >= strlen(*path)))
			continue;
		free(*path);
		*path = pc_take(rest);
		best = volume;
	}
	return best && best->has_mode && best->audit ? NULL : best;
}

static bool denies_write(const struct pc_policy *policy, const struct pc_job *job,
			 const json_t *fields, const char *key)
{
	__free char *path = NULL;
	const struct pc_policy_volume *volume = locate(policy, job, fields, key, &path);

	return volume && volume->write_denied;
}

/* Gives "" for a session without a group, and NULL for one that is not in the record. */
static int group_of(struct pc_volume_judge *judge, const json_t *fields, const char **group)
{
	const char *id = pc_json_string(fields, "writer_id");
	__session_row struct pc_session_row row = { 0 };

	if (!json_object_get(judge->groups, id)) {
		int result = pc_store_get_session(judge->store, strtoull(id, NULL, 16), &row);

		if (result && result != -ENOENT)
			return result;
		json_object_set_new(judge->groups, id,
				    result ? json_null() :
					     json_string(pc_json_string(row.details, "group")));
	}
	*group = json_string_value(json_object_get(judge->groups, id));
	return 0;
}

static bool wrote_tainted(const struct pc_volume_judge *judge, const json_t *fields)
{
	const json_t *taint = json_object_get(judge->taints, pc_json_string(fields, "writer_id"));
	int64_t written;

	return pc_json_is(fields, "reason_code", "tainted_writer") ||
	       (taint && !pc_time_parse(pc_json_string(fields, "written"), &written) &&
		written >= json_integer_value(taint));
}

/* Of a writer that is not in the record, only its standing then is known. */
static bool is_trusted(const struct pc_volume_judge *judge, const struct pc_job *job,
		       const struct pc_policy_volume *volume, const json_t *fields,
		       const char *group)
{
	const char *recorded = pc_json_string(job->row->details, "group");

	if (!group && pc_json_is(fields, "reason_code", "trusted"))
		return volume->trust.len;
	if (!group)
		group = pc_json_is(fields, "reason_code", "own_group") ? recorded : "";
	return *group && (!strcmp(group, judge->policy->group ?: recorded) ||
			  pc_strings_contain(&volume->trust, group));
}

static int judge_taking(struct pc_volume_judge *judge, const struct pc_job *job,
			const json_t *fields, struct pc_file_verdict *verdict)
{
	__free char *path = NULL;
	const struct pc_policy_volume *volume = locate(judge->policy, job, fields, "path", &path);
	const char *group = NULL;

	if (!volume ||
	    pc_glob_covers(judge->ignores.items[volume - judge->policy->volumes.items], path))
		return 0;
	/* A listing does not say which names it took, only that all were ignored. */
	if (volume->ignore.len && pc_json_is(fields, "op", "list") &&
	    pc_json_is(fields, "reason_code", "ignored"))
		return 0;
	if (pc_json_has(fields, "writer_id"))
		PC_TRY(group_of(judge, fields, &group));
	if (pc_json_is(fields, "reason_code", "unrecorded"))
		verdict->why = "its label may have been lost";
	else if (wrote_tainted(judge, fields))
		verdict->why = "the writer was tainted";
	else if (pc_json_has(fields, "writer_id") && !is_trusted(judge, job, volume, fields, group))
		verdict->why = "the writer is not trusted";
	else if (volume->unknown_is_foreign &&
		 (!pc_json_has(fields, "writer_id") || pc_json_has(fields, "changed_outside")))
		verdict->why = "unknown: foreign";
	if (verdict->why)
		verdict->response = volume->foreign;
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

int pc_volume_judge_event(struct pc_volume_judge *judge, const struct pc_job *job,
			  const struct pc_event_row *event, const json_t *fields,
			  struct pc_file_verdict *verdict)
{
	const struct pc_policy *policy = judge->policy;
	json_auto_t *id = NULL;

	*verdict = (struct pc_file_verdict){ PC_RESPOND_LOG };
	if (!strcmp(event->verdict, "deny") || pc_json_is(fields, "reason_code", "link_out"))
		return 0;
	if (!strcmp(event->type, "file") &&
	    (denies_write(policy, job, fields, "path") ||
	     (pc_json_has(fields, "from") && denies_write(policy, job, fields, "from"))))
		*verdict = (struct pc_file_verdict){ PC_RESPOND_DENY, "write: deny" };
	else if (!strcmp(event->type, "secret"))
		*verdict = judge_secret(policy, pc_json_string(fields, "path"));
	else if (pc_event_type_has(event->type, PC_IS_READ))
		PC_TRY(judge_taking(judge, job, fields, verdict));
	if (verdict->response != PC_RESPOND_TAINT)
		return 0;
	id = pc_json_from_id(job->row->id);
	if (!json_object_get(judge->taints, json_string_value(id)))
		json_object_set_new(judge->taints, json_string_value(id),
				    json_integer(event->time));
	return 0;
}

static const json_t *find_covering(const struct pc_job *job, const struct pc_policy_volume *volume)
{
	const json_t *volumes = json_object_get(job->start, "volumes");

	for (size_t i = 0; i < json_array_size(volumes); i++) {
		const json_t *recorded = json_array_get(volumes, i);

		if (is_same(job, volume, recorded) ||
		    is_within(volume->path, pc_json_string(recorded, "path")))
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

void pc_volume_judge_gaps(const struct pc_volume_judge *judge, const struct pc_job *job)
{
	pc_vec_each(volume, &judge->policy->volumes) {
		const json_t *recorded = find_covering(job, volume);
		bool acts = volume->foreign >= PC_RESPOND_TAINT;

		if (!recorded && (acts || volume->write_denied))
			add_gap(job, "its use of the volume", volume->path);
		else if (acts && volume->unknown_is_foreign &&
			 !pc_json_is(settings_of(job, recorded), "unknown", "foreign"))
			add_gap(job, "what it took from unknown writers in", volume->path);
	}
	pc_vec_each(secret, &judge->policy->secrets)
		if (secret->read >= PC_RESPOND_TAINT && !watched_secret(job, secret->path))
			add_gap(job, "its use of the secret", secret->path);
}
