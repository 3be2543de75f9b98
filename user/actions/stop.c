// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/stop.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/json.h"
#include "cgroup/control.h"
#include "cgroup/nesting.h"
#include "loader/link_pins.h"
#include "loader/maps.h"

#define LOCK_PATIENCE (2 * PC_SECOND) /* longer than a transaction */

static json_t *pinned_row(const struct pc_instance *instance, uint64_t session)
{
	__free char *directory = pc_instance_session_dir(instance, session);
	__free char *path = pc_format("%s/" PC_PINNED_ROW, directory);

	return pc_pinned_json(path);
}

/* Rows from before that key have it unless the command began in audit mode, which a reload hides.
 */
static bool has_own_mounts(const json_t *details)
{
	if (pc_json_has(details, "own_mounts"))
		return json_is_true(json_object_get(details, "own_mounts"));
	return pc_json_is(details, "kind", "run") && pc_json_is(details, "mode", "enforce") &&
	       !pc_json_has(details, "kept");
}

/* fsnotify cannot refuse a write. Only a confined `run` has mounts that are ours to change. */
static void protect_volumes(const struct pc_instance *instance, uint64_t session)
{
	json_auto_t *row = pinned_row(instance, session);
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

/* Takes the locks that all sessions' starts need, or gives up on them in time. */
static bool take_shared_locks(const struct pc_instance *instance, int store)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + LOCK_PATIENCE;

	while (pc_instance_is_locked(instance, PC_LOCK_LOAD) ||
	       pc_instance_is_locked(instance, PC_LOCK_NEST) || flock(store, LOCK_EX | LOCK_NB)) {
		if (pc_clock_now(CLOCK_MONOTONIC) > deadline)
			return false;
		pc_clock_sleep(PC_MILLISECOND);
	}
	return true;
}

/* A confined session does not see the state directory. */
static bool may_hold_locks(const struct pc_instance *instance, uint64_t session)
{
	json_auto_t *row = pinned_row(instance, session);

	return !has_own_mounts(json_object_get(row, "details"));
}

static int freeze_and_wait(const struct pc_instance *instance, uint64_t session)
{
	PC_TRY(pc_control_freeze(instance, session, true));
	pc_stop_await(instance, session, PC_INTERVENE_FREEZE,
		      pc_clock_now(CLOCK_MONOTONIC) + LOCK_PATIENCE);
	return 0;
}

/*
 * A portcullis process in the session may be frozen in the middle of a transaction, and would keep
 * all others out of the store. If the locks do not come free, it gets the time to finish.
 */
static int freeze(const struct pc_instance *instance, uint64_t session)
{
	__close int store = open(instance->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (store < 0 || !may_hold_locks(instance, session) ||
	    pc_session_holds_caller(instance, session))
		return pc_control_freeze(instance, session, true);
	PC_TRY(freeze_and_wait(instance, session));
	if (take_shared_locks(instance, store))
		return 0;
	PC_TRY(pc_control_freeze(instance, session, false));
	take_shared_locks(instance, store);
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
