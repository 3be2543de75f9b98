// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/stop.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/json.h"
#include "cgroup/control.h"
#include "cgroup/nesting.h"
#include "loader/link_pins.h"
#include "store/store.h"

#define LOCK_TIMEOUT (2 * PC_SECOND) /* longer than a transaction */

/*
 * Rows from before that key have it unless the command began in audit mode, which a reload hides.
 */
static bool has_own_mounts(const json_t *details)
{
	if (pc_json_has(details, "own_mounts"))
		return pc_json_flag(details, "own_mounts");
	return pc_json_is(details, "kind", "run") && pc_json_is(details, "mode", "enforce") &&
	       !pc_json_has(details, "kept");
}

/* fsnotify cannot refuse a write. Only a confined `run` has mounts that are ours to change. */
static void protect_volumes(const struct pc_instance *instance, uint64_t session)
{
	json_auto_t *row = pc_link_pins_row(instance, session);
	const json_t *details = json_object_get(row, "details");
	__strings pc_strings paths = { 0 };
	json_t *root;
	size_t i;

	json_array_foreach(json_object_get(details, "roots"), i, root)
		if (pc_json_has(root, "path") && !*pc_json_string(root, "prefix"))
			pc_vec_push(&paths, pc_strdup(pc_json_string(root, "path")));
	if (!paths.len || !pc_json_is(details, "file_backend", "fsnotify"))
		return;
	if (!has_own_mounts(details) ||
	    pc_control_protect(session, (pid_t)pc_json_number(details, "pid"), &paths))
		pc_say("warning: %s can still write to its volumes, as this kernel cannot refuse that; freeze it",
		       pc_json_string(row, "name"));
	else
		pc_say("warning: %s can still write through files and directories that it has open in its volumes; freeze it to stop that",
		       pc_json_string(row, "name"));
}

/* A confined session does not see the state directory. */
static bool may_hold_locks(const struct pc_instance *instance, uint64_t session)
{
	json_auto_t *row = pc_link_pins_row(instance, session);

	return !has_own_mounts(json_object_get(row, "details"));
}

static int freeze_and_wait(const struct pc_instance *instance, uint64_t session)
{
	PC_TRY(pc_control_freeze(instance, session, true));
	pc_stop_await(instance, session, PC_INTERVENE_FREEZE,
		      pc_clock_now(CLOCK_MONOTONIC) + LOCK_TIMEOUT);
	return 0;
}

static bool holds_store(const struct pc_instance *instance, uint64_t session, int lock)
{
	struct flock holder = { .l_type = F_WRLCK };

	return !fcntl(lock, F_GETLK, &holder) && holder.l_type != F_UNLCK &&
	       pc_session_holds_process(instance, session, holder.l_pid);
}

/*
 * A portcullis process in the session may be frozen in the middle of a transaction, and would keep
 * all others out of the store. Only then does the session run on, until the transaction has ended.
 */
static int freeze(const struct pc_instance *instance, uint64_t session)
{
	__free char *path = pc_format("%s/" PC_STORE_LOCK, instance->state_dir);
	__close int lock = open(path, O_RDWR | O_CLOEXEC);
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + LOCK_TIMEOUT;

	if (!may_hold_locks(instance, session) ||
	    !pc_control_shows(instance, session, "frozen 0") ||
	    pc_session_holds_process(instance, session, getpid()))
		return pc_control_freeze(instance, session, true);
	PC_TRY(freeze_and_wait(instance, session));
	if (!holds_store(instance, session, lock))
		return 0;
	PC_TRY(pc_control_freeze(instance, session, false));
	while (lockf(lock, F_TLOCK, 0) && pc_clock_now(CLOCK_MONOTONIC) < deadline)
		pc_clock_sleep(PC_MILLISECOND / 10);
	return freeze_and_wait(instance, session);
}

int pc_stop(const struct pc_instance *instance, uint64_t session, enum pc_intervention what)
{
	switch (what) {
	case PC_INTERVENE_ISOLATE:
		PC_TRY(pc_control_cut(instance, session));
		protect_volumes(instance, session);
		return 0;
	case PC_INTERVENE_KILL:
		pc_control_cut(instance,
			       session); /* one of another version can be killed all the same */
		PC_TRY(pc_control_kill(instance, session));
		/* A borrowed cgroup outlasts them, and its owner will put others in it. */
		pc_control_freeze(instance, session, false);
		return 0;
	case PC_INTERVENE_FREEZE:
		return freeze(instance, session);
	default:
		return pc_control_freeze(instance, session, false);
	}
}

int pc_stop_await(const struct pc_instance *instance, uint64_t session, enum pc_intervention what,
		  int64_t deadline)
{
	if (what == PC_INTERVENE_ISOLATE || what == PC_INTERVENE_THAW)
		return 0;
	while (pc_control_shows(instance, session,
				what == PC_INTERVENE_KILL ? "populated 1" : "frozen 0")) {
		if (pc_clock_now(CLOCK_MONOTONIC) > deadline)
			return pc_fail(
				EBUSY,
				"some of its processes are stuck in the kernel, and will stop when they return");
		pc_clock_sleep(PC_MILLISECOND);
	}
	return 0;
}
