// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "uplink/late_writers.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/vocabulary.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "pc/gateway.h"
#include "store/sessions.h"
#include "uplink/writers.h"

#define FIRST_PAUSE (125 * PC_MILLISECOND)
#define ROUND_AFTER_ABSENCE 3
#define JUDGED_MAX 100000

static void add_range(struct pc_late_writers *late, int round, int64_t after, int64_t last)
{
	struct pc_late_range *range = &late->rounds[round];

	if (!range->due)
		*range = (struct pc_late_range){ after, last,
						 pc_clock_now(CLOCK_MONOTONIC) +
							 (round ? FIRST_PAUSE << round : 0) };
	range->after = after < range->after ? after : range->after;
	range->last = last > range->last ? last : range->last;
}

void pc_late_writers_note(struct pc_late_writers *late, int64_t before, int64_t count,
			  bool has_unknown_reads)
{
	if (count)
		late->sent = before + count;
	if (has_unknown_reads)
		add_range(late, 0, before, late->sent);
}

void pc_late_writers_begin_anew(struct pc_late_writers *late)
{
	add_range(late, ROUND_AFTER_ABSENCE, 0, late->sent);
}

/*
 * A volume has a root for each filesystem that is mounted in it. Returns the path below that, or
 * NULL.
 */
static const char *find_root(const json_t *roots, const char *volume, const char *path,
			     uint32_t *number)
{
	const char *found = NULL;
	json_t *root;
	size_t i;

	path = strcmp(path, ".") ? path : "";
	json_array_foreach(roots, i, root) {
		const char *prefix = pc_json_string(root, "prefix"), *rest;

		if (!pc_json_is(root, "volume", volume) || pc_json_has(root, "server") ||
		    (*prefix && !pc_path_is_within(path, prefix)))
			continue;
		rest = path + strlen(prefix) + (*prefix && path[strlen(prefix)]);
		if (!found || rest > found) {
			found = rest;
			*number = i + 1;
		}
	}
	return found;
}

static void describe_task(const json_t *read, struct pc_task_info *task)
{
	__free char *comm = pc_text_exact(read, "comm"), *exe = pc_text_exact(read, "exe");

	task->process =
		(struct pc_process){ pc_json_number(read, "pid"), pc_json_number(read, "ppid"),
				     pc_json_number(read, "uid") };
	snprintf(task->process.comm, sizeof(task->process.comm), "%s", comm);
	task->exe_len = strnlen(exe, sizeof(task->exe));
	memcpy(task->exe, exe, task->exe_len);
}

static int run_program(struct pc_instance *instance, struct pc_url_call *call)
{
	__close int program = -1;
	int error;

	PC_TRY(pc_prog_group_load(instance, PC_PROGS_URL_VOLUMES, NULL));
	PC_TRY(program = pc_instance_get(instance, pc_prog_group_name(PC_PROGS_URL_VOLUMES),
					 "url_late_read"));
	PC_TRY(error = pc_program_run(program, call, sizeof(*call)));
	return error && error != ESRCH ? pc_fail(error, "cannot have its writer judged") : 0;
}

static int judge(struct pc_uplink *link, const json_t *found)
{
	json_auto_t *read = json_loads(pc_json_string(found, "fields"), JSON_ALLOW_NUL, NULL);
	__free struct pc_url_call *call = pc_alloc(sizeof(*call));
	__free char *whole = pc_text_exact(read, "path");
	__session_row struct pc_session_row row = { 0 };
	struct pc_url_request *request = &call->request;
	int op = pc_text_choice(pc_json_string(read, "op"), pc_consume_ops);
	int result = pc_store_get_session(link->host.store, pc_json_number(found, "session"), &row);
	const char *path = find_root(json_object_get(row.details, "roots"),
				     pc_json_string(read, "volume"), whole, &request->root);
	struct pc_label writer;

	if (result || row.ended || !path || op < 0 || strlen(path) >= PC_PART_MAX)
		return result == -ENOENT ? 0 : result;
	PC_TRY(pc_uplink_adopt_writer(link, json_object_get(found, "writer"), &writer));
	request->id.key.session = row.id;
	request->event_op = op;
	request->flags = PC_URL_LATE | (pc_json_has(read, "directory") ? PC_URL_DIRECTORY : 0);
	request->target.hashes[0] = pc_json_id(read, "object");
	request->fleet = (struct pc_url_fleet){ (uintptr_t)&writer, 1 };
	request->path_len = strlen(path);
	memcpy(call->text, path, request->path_len);
	describe_task(read, &call->task);
	return run_program(link->host.instance, call);
}

/* One that cannot be judged is tried again in the later rounds, and reported once. */
static int judge_once(struct pc_late_writers *late, const json_t *found)
{
	__free char *key = pc_format("%" PRId64 " %" PRId64, pc_json_number(found, "id"),
				     pc_json_number(json_object_get(found, "writer"), "id"));
	__free char *gap = NULL;

	if (json_object_size(late->judged) > JUDGED_MAX)
		json_object_clear(late->judged);
	if (pc_json_flag(late->judged, key))
		return 0;
	if (judge(late->link, found))
		gap = pc_format(
			"could not act on a read of another node's file by session " PC_ID_FORMAT
			": %s",
			(uint64_t)pc_json_number(found, "session"), pc_error_message());
	if (gap && !pc_json_has(late->judged, key))
		PC_TRY(pc_uplink_note_gap(late->link, gap));
	return json_object_set_new(late->judged, key, json_boolean(!gap));
}

static int look(struct pc_late_writers *late, int round)
{
	struct pc_late_range *range = &late->rounds[round];
	json_auto_t *answer = NULL;
	json_t *found;
	size_t i;

	PC_TRY(pc_fleet_call(late->link->fleet, &answer, "SELECT node_find_writers($1, $2, $3)",
			     "tii", late->link->key, range->after, range->last));
	json_array_foreach(json_object_get(answer, "found"), i, found)
		PC_TRY(judge_once(late, found));
	if (round + 1 < PC_LATE_ROUNDS)
		add_range(late, round + 1, range->after, pc_json_number(answer, "reached"));
	range->after = pc_json_number(answer, "reached");
	range->due = range->after < range->last ? range->due : 0;
	return 0;
}

int pc_late_writers_step(struct pc_late_writers *late)
{
	for (int round = 0; round < PC_LATE_ROUNDS; round++)
		if (late->rounds[round].due &&
		    late->rounds[round].due <= pc_clock_now(CLOCK_MONOTONIC))
			return look(late, round);
	return 0;
}
