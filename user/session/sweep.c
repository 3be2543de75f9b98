// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/sweep.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "cgroup/members.h"
#include "collector/pinned_rows.h"
#include "loader/link_pins.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "session/inspection.h"
#include "sys/cgroup.h"
#include "sys/process.h"

static const char *const reasons[] = {
	[PC_KIND_RUN] = "ended by a sweep, as its owner was gone",
	[PC_KIND_JOB] = "the job has ended",
	[PC_KIND_CGROUP] = "its cgroup was removed",
	[PC_KIND_CONTAINER] = "the container has ended",
	[PC_KIND_POD] = "the pod was removed",
};

static bool first_process_runs(const struct pc_session_row *row)
{
	return pc_json_is(row->details, "boot", pc_boot_id()) &&
	       pc_process_is_alive((pid_t)pc_json_number(row->details, "pid"),
				   pc_json_number(row->details, "pid_started"));
}

/*
 * A container's cannot wait for its cgroup to go: crun removes that only once the keeper has left.
 */
static bool is_over(const struct pc_session_cgroup *cg, const struct pc_session_row *row)
{
	enum pc_kind kind = pc_session_row_kind(row);

	if (kind < PC_KIND_CGROUP)
		return !first_process_runs(row);
	return cg->fd < 0 || (kind == PC_KIND_CONTAINER && !first_process_runs(row) &&
			      !pc_cgroup_is_populated(cg->fd));
}

/* A sweep does not wait for connections. It notes the time, and a later one looks again. */
static bool is_lingering(const struct pc_session_cgroup *cg)
{
	__free char *link = pc_format("%s/over", cg->pin_dir);
	__free char *since = pc_file_read_link(AT_FDCWD, link);
	int64_t now = pc_clock_now(CLOCK_MONOTONIC);

	if (pc_finish_processes(cg) || !pc_session_cgroup_connections(cg))
		return false;
	if (since)
		return now - strtoll(since, NULL, 10) < PC_LINGER;
	since = pc_format("%" PRId64, now);
	return !symlink(since, link);
}

static int sweep_live(struct pc_host *host, struct pc_session_cgroup *cg,
		      struct pc_session_row *row)
{
	enum pc_kind kind = pc_session_row_kind(row);
	struct pc_ending ending = { PC_NO_STATUS, reasons[kind], .orphaned = kind == PC_KIND_RUN,
				    .hurried = true };

	if (cg->is_borrowed && cg->fd >= 0 && pc_link_pins_is_detached(cg->pin_dir)) {
		ending.reason = "it was detached";
		ending.released = true;
	} else if (!is_over(cg, row)) {
		return pc_is_unwatched(host, row, ending.orphaned) ?
			       pc_session_open_gaps(host, row) :
			       0;
	} else if (!ending.orphaned && is_lingering(cg)) {
		return 0;
	} else if (kind >= PC_KIND_CGROUP && !cg->is_borrowed) {
		ending.reason = "its pins were gone";
	}
	return pc_finish(host, cg, row, &ending);
}

/*
 * A command that shares the store and not the pins, as in a container, must not end what goes on.
 */
static bool is_pinned_elsewhere(const struct pc_host *host, const struct pc_session_cgroup *cg,
				const struct pc_session_row *row)
{
	return pc_session_row_kind(row) != PC_KIND_RUN && access(cg->pin_dir, F_OK) &&
	       pc_json_is(row->details, "boot", pc_boot_id()) &&
	       pc_map_set_is_elsewhere(host->instance, pc_json_number(row->details, "maps"));
}

/* A probe, a start cut short or an earlier version's session. None says which is its command. */
static int sweep_unrecorded(struct pc_host *host, struct pc_session_cgroup *cg)
{
	struct pc_session session;
	bool is_in_use = cg->fd >= 0 && pc_cgroup_is_populated(cg->fd);

	if (cg->fd >= 0 && cg->is_borrowed)
		is_in_use = !pc_link_pins_is_detached(cg->pin_dir) &&
			    (is_in_use ||
			     pc_map_find_session(host->instance, cg->session, &session) != -ENOENT);
	if (is_in_use)
		return 0;
	pc_inspection_end(host, cg->session);
	return pc_session_cgroup_destroy(cg);
}

/* Call with the session's lock, which this gives up. */
static int sweep_session(struct pc_host *host, uint64_t id)
{
	__session_row struct pc_session_row row = { 0 };
	__session_cgroup struct pc_session_cgroup *cg = NULL;
	int result = pc_store_get_session(host->store, id, &row);
	const char *cgroup = json_string_value(json_object_get(row.details, "cgroup"));

	/* Without its pins, a borrowed cgroup's path may well be another's by now. */
	cg = pc_session_cgroup_find(host->instance, id,
				    pc_session_row_kind(&row) < PC_KIND_CGROUP ? cgroup : NULL);
	if (result == -ENOENT || (!result && (row.ended || is_over(cg, &row)))) {
		pc_session_row_clear(&row);
		result = pc_pinned_row_get_verified(host->instance, host->store, id, &row);
	}
	if (result)
		return result == -ENOENT ? sweep_unrecorded(host, cg) : result;
	if (is_pinned_elsewhere(host, cg, &row))
		return 0;
	return row.ended ? pc_session_cgroup_destroy(cg) : sweep_live(host, cg, &row);
}

static int sweep_members(struct pc_instance *instance, uint64_t id)
{
	int result;

	if (!pc_instance_lock(instance, PC_LOCK_CHANGE(id), false))
		return 0;
	result = pc_members_sweep(instance, id);
	pc_instance_unlock(instance, PC_LOCK_CHANGE(id));
	return result;
}

void pc_sweep_session(struct pc_host *host, uint64_t id)
{
	if ((pc_instance_lock(host->instance, id, false) && sweep_session(host, id)) ||
	    (host->instance->pins >= 0 && sweep_members(host->instance, id)))
		pc_say("cannot clear up session " PC_ID_FORMAT ": %s", id, pc_error_message());
}

static bool is_listed(const pc_store_ids *ids, uint64_t id)
{
	pc_vec_each(each, ids)
		if (*each == id)
			return true;
	return false;
}

static int sweep_live_ones(struct pc_host *host, bool only_with_files, pc_store_ids *live)
{
	int result = pc_store_list_live(host->store, only_with_files, live);

	if (result)
		pc_say("cannot look for sessions to clear up: %s", pc_error_message());
	pc_vec_each(id, live) {
		/* An earlier version left no copy. */
		if (!pc_pinned_row_exists(host->instance, *id))
			pc_pinned_row_save(host->instance, host->store, *id);
		pc_sweep_session(host, *id);
	}
	return result;
}

void pc_sweep(struct pc_host *host)
{
	__vec pc_store_ids live = { 0 };
	__strings pc_strings pinned = { 0 };

	if (sweep_live_ones(host, false, &live))
		return;
	if (pc_prog_group_is_loaded(host->instance, PC_PROGS_CORE))
		pc_dir_list(host->instance->pins, "sessions", DT_DIR, &pinned);
	pc_vec_each(name, &pinned) {
		uint64_t id = strtoull(*name, NULL, 16);

		if (is_listed(&live, id))
			continue;
		/* This also reaches a session whose `run` holds its lock. */
		if (!pc_pinned_row_verify(host->instance, host->store, id))
			pc_sweep_session(host, id);
	}
	pc_instance_reap_abandoned();
}

void pc_sweep_before_start(struct pc_host *host)
{
	__vec pc_store_ids live = { 0 };

	if (pc_instance_is_locked(host->instance, PC_LOCK_AGENT) && !pc_store_is_new(host->store))
		sweep_live_ones(host, true, &live);
	else
		pc_sweep(host);
}
