// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/finish.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cgroup/members.h"
#include "collector/pinned_rows.h"
#include "events/decode.h"
#include "files/backend.h"
#include "loader/maps.h"
#include "net/reset.h"
#include "session/inspection.h"
#include "session/job_mounts.h"
#include "session/own_events.h"

#define FILE_CLOCK_LAG (20 * PC_MILLISECOND)

int pc_session_open_gaps(struct pc_host *host, const struct pc_session_row *row)
{
	const json_t *filesystems = json_object_get(row->details, "filesystems");

	for (size_t i = 0; i < json_array_size(filesystems); i++)
		PC_TRY(pc_label_journal_open_gap(host->journal,
						 json_integer_value(json_array_get(filesystems, i)),
						 (row->started - FILE_CLOCK_LAG) / PC_SECOND));
	return 0;
}

bool pc_is_unwatched(const struct pc_host *host, const struct pc_session_row *row, bool orphaned)
{
	return pc_json_is(row->details, "file_backend", "fsnotify") &&
	       (orphaned || pc_json_flag(row->details, "kept")) &&
	       !pc_instance_is_locked(host->instance, PC_LOCK_KEEPER(row->id));
}

/*
 * Gives allowed connections time to deliver what their dead processes wrote, and cuts the rest.
 * Collecting meanwhile ends the refused ones at once.
 */
static void settle_connections(struct pc_host *host, const struct pc_session_cgroup *cg,
			       struct pc_ending *ending)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + (ending->hurried ? 0 : PC_LINGER);
	__vec pc_cgroup_ids cgroups = { 0 };

	while (pc_session_cgroup_connections(cg) && pc_clock_now(CLOCK_MONOTONIC) < deadline) {
		pc_collector_step(host->collector);
		pc_clock_sleep(PC_MILLISECOND);
	}
	ending->connections_cut = pc_session_cgroup_connections(cg);
	if (!ending->connections_cut || cg->fd < 0)
		return;
	/* What this cannot reach is stopped by the closed session's programs. */
	pc_cgroup_collect_ids(cg->path, &cgroups);
	pc_reset_cgroups(&cgroups);
}

struct closing {
	struct pc_host *host;
	struct pc_session_row *row;
	bool unwatched;
	uint64_t seq;
	struct pc_event_totals *totals;
};

/* A @count of 0 says that the programs did not see it all, so labels may be missing too. */
static int record_loss(struct closing *c, uint64_t count, const char *reason)
{
	json_t *fields = pc_event_fields_new(reason);

	json_object_set_new(fields, "count", json_integer((json_int_t)count));
	PC_TRY(pc_record_own_event(c->host->store, c->row->id, ++c->seq, PC_EVENT_LOST, fields));
	PC_TRY(pc_store_get_totals(c->host->store, c->row->id, c->totals));
	return count ? 0 : pc_session_open_gaps(c->host, c->row);
}

static const char *why_missing(const struct closing *c, const struct pc_counters *counters)
{
	if (pc_json_has(c->row->details, "restored"))
		return "the store was replaced while the session ran";
	if (counters && counters->unreported)
		return pc_collector_loss_reason(c->host->collector);
	return "they could not be stored";
}

static int record_losses(struct closing *c, const struct pc_counters *counters)
{
	const struct pc_backend *backend =
		pc_backend_named(pc_json_string(c->row->details, "file_backend"));
	uint64_t misses = json_integer_value(json_object_get(c->row->details, "hook_misses"));
	struct pc_event_totals *stored = c->totals;
	uint64_t accounted;

	PC_TRY(pc_store_get_totals(c->host->store, c->row->id, stored));
	accounted = stored->events + stored->lost;
	c->seq = counters && counters->seq > stored->last_seq ? counters->seq : stored->last_seq;
	if (c->seq > accounted)
		PC_TRY(record_loss(c, c->seq - accounted, why_missing(c, counters)));
	if (!counters)
		return record_loss(c, 0, "the session's kernel state was gone, as after a reboot");
	if (c->unwatched || pc_json_has(c->row->details, "was_unwatched"))
		return record_loss(
			c, 0,
			"file tracing may have stopped when the session's owner was killed, or could not record its end");
	if (backend && pc_prog_group_misses(c->host->instance, backend->group) > misses)
		return record_loss(c, 0,
				   "the kernel skipped a file hook, for this or another process");
	return 0;
}

static json_t *totals_json(const struct pc_event_totals *t)
{
	return json_pack("{s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I}", "lookups",
			 (json_int_t)t->lookups, "connections", (json_int_t)t->connections, "files",
			 (json_int_t)t->files, "denied", (json_int_t)t->denied, "audited",
			 (json_int_t)t->audited, "alerts", (json_int_t)t->alerts, "lost",
			 (json_int_t)t->lost, "foreign", (json_int_t)t->foreign, "consumed",
			 (json_int_t)t->consumed, "secrets", (json_int_t)t->secrets);
}

/* A reload may have changed it. Without the store, the kernel's side still has to be closed. */
static void refresh(struct pc_host *host, struct pc_session_row *row)
{
	__session_row struct pc_session_row now = { 0 };

	if (!pc_store_get_session(host->store, row->id, &now))
		json_object_update(row->details, now.details);
}

static int record_end(struct closing *c, const struct pc_session_cgroup *cg,
		      struct pc_ending *ending)
{
	struct pc_store *store = c->host->store;
	json_auto_t *sources = json_array();
	struct pc_session settings = { 0 };
	struct pc_counters counters;
	json_t *fields;

	pc_pinned_row_restore(c->host->instance, store, c->row->id);
	refresh(c->host, c->row);
	PC_TRY(record_losses(c, pc_session_cgroup_counters(cg, &counters) ? NULL : &counters));
	PC_TRY(pc_host_list_sources(c->host, c->row->id, sources));
	if (c->host->instance->pins >= 0)
		pc_map_find_session(c->host->instance, c->row->id, &settings);
	ending->taint = settings.taint;
	fields = pc_event_fields_new(ending->reason ?: "");
	json_object_set_new(fields, "exit_status",
			    ending->status == PC_NO_STATUS ? json_null() :
							     json_integer(ending->status));
	json_object_set_new(fields, "totals", totals_json(&ending->totals));
	json_object_set_new(
		fields, "tainted",
		json_boolean(settings.taint >= PC_TAINT_NARROW || ending->totals.taints));
	json_object_set(fields, "sources", sources);
	PC_TRY(pc_record_own_event(store, c->row->id, ++c->seq, PC_EVENT_SESSION_END, fields));
	c->row->ended = pc_clock_now(CLOCK_REALTIME);
	c->row->status = ending->status;
	return pc_store_end_session(store, c->row);
}

int pc_finish_processes(const struct pc_session_cgroup *cg)
{
	if (pc_members_hand_over(cg))
		pc_say("warning: a step of another job's build may be killed: %s",
		       pc_error_message());
	return pc_session_cgroup_kill(cg);
}

static int finish(struct pc_host *host, struct pc_session_cgroup *cg, struct pc_session_row *row,
		  struct pc_ending *ending)
{
	struct closing closing = { host, row, pc_is_unwatched(host, row, ending->orphaned),
				   .totals = &ending->totals };

	if (!ending->released) {
		PC_TRY(pc_finish_processes(cg));
		settle_connections(host, cg, ending);
	}
	pc_inspection_end(host, row->id);
	PC_TRY(pc_session_cgroup_close(cg));
	PC_TRY(pc_job_mounts_remove_after(host->instance, row));
	PC_TRY(pc_collector_drain(host->collector));
	if (json_array_size(json_object_get(row->details, "filesystems")))
		PC_TRY(pc_label_journal_save(host->journal));
	PC_TRY(pc_store_begin(host->store, true));
	PC_TRY(pc_store_end(host->store, record_end(&closing, cg, ending)));
	return pc_session_cgroup_destroy(cg);
}

int pc_finish(struct pc_host *host, struct pc_session_cgroup *cg, struct pc_session_row *row,
	      struct pc_ending *ending)
{
	int result;

	pc_instance_lock(host->instance, PC_LOCK_CHANGE(row->id), true);
	refresh(host, row);
	result = finish(host, cg, row, ending);
	pc_instance_unlock(host->instance, PC_LOCK_CHANGE(row->id));
	return result;
}
