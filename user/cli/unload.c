// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>

#include "actions/stop.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/command.h"
#include "collector/pinned_rows.h"
#include "session/detach.h"

#define KEEPER_TIMEOUT PC_SECOND
#define FORCE_TIMEOUT (20 * PC_SECOND)

struct options {
	bool force;
};

/* A command that we started has no life outside its policy. Its `run` then ends the session. */
static int end_session(struct pc_host *host, const struct pc_session_row *row)
{
	enum pc_kind kind = pc_session_row_kind(row);
	int result;

	pc_say("%s session %s", kind < PC_KIND_CGROUP ? "killing" : "detaching", row->name);
	if (kind != PC_KIND_RUN)
		return pc_detach(host, row);
	result = pc_stop(host->instance, row->id, PC_INTERVENE_KILL);
	return result == -ENOENT ? 0 : result;
}

static int end_all(struct pc_host *host)
{
	__session_rows pc_session_rows rows = { 0 };
	__strings pc_strings pinned = { 0 };
	bool has_rows = host->store && !pc_store_list_sessions(host->store, false, &rows);

	for (size_t i = rows.len; i--;)
		has_rows &= !end_session(host, &rows.items[i]);
	pc_dir_list(host->instance->pins, "sessions", DT_DIR, &pinned);
	pc_vec_each(name, &pinned) {
		__session_row struct pc_session_row row = { 0 };
		uint64_t id = strtoull(*name, NULL, 16);

		if (!has_rows || pc_store_get_session(host->store, id, &row) == -ENOENT)
			PC_TRY(pc_detach_unrecorded(host->instance, id));
	}
	return 0;
}

/*
 * A session whose end is not stored leaves a gap in the labels, so nothing becomes trusted by it.
 */
static int try_unload(bool force, bool first)
{
	__host struct pc_host host = { 0 };
	int result = pc_host_open(&host, false);

	if (!host.instance)
		return result == -ENOENT ? 0 : result;
	if (force && pc_instance_is_locked(host.instance, PC_LOCK_AGENT))
		return pc_fail(EINVAL, "the agent is running; stop it first");
	if (force && first)
		PC_TRY(end_all(&host));
	if (host.collector)
		result = pc_collector_drain(host.collector);
	if (result && result != -ENOENT && !force)
		return pc_fail(-result,
			       "%s; with --force, the events that wait in the kernel are dropped",
			       pc_error_message());
	if (result && result != -ENOENT && first)
		pc_say("warning: the events that wait in the kernel are dropped: %s",
		       pc_error_message());
	return pc_instance_unload(host.instance);
}

/* The keeper of a session that has just ended takes a moment to notice. */
static int unload(void *parsed, char **operands)
{
	const struct options *options = parsed;
	int result = try_unload(options->force, true);
	int64_t deadline =
		pc_clock_now(CLOCK_MONOTONIC) + (options->force ? FORCE_TIMEOUT : KEEPER_TIMEOUT);

	while ((result == -EAGAIN || (result == -EBUSY && options->force)) &&
	       pc_clock_now(CLOCK_MONOTONIC) < deadline) {
		pc_clock_sleep(50 * PC_MILLISECOND);
		result = try_unload(options->force, false);
	}
	return result;
}

const struct pc_cli_command pc_cli_unload = {
	.name = "unload",
	.summary = "Remove the pinned programs and maps from the kernel",
	.details =
		"It refuses while a session runs. The store stays, and the next 'run' loads them again.\n",
	.options =
		(const struct pc_option[]){
			{ "force", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, force),
			  "first detach cgroups and containers, and kill commands and jobs" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = unload,
};
