// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/sweep.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "kernel/cgroup.h"
#include "kernel/load.h"
#include "session/finish.h"

static bool command_is_running(const json_t *details)
{
	pid_t pid = (pid_t)json_integer_value(json_object_get(details, "pid"));
	struct pc_process_stat stat;

	return pid && !strcmp(pc_json_string(details, "boot"), pc_boot_id()) &&
	       !pc_process_stat(pid, &stat) &&
	       stat.started ==
		       (uint64_t)json_integer_value(json_object_get(details, "pid_started"));
}

/* Call with the session's lock, which this gives up. */
static int sweep_session(struct pc_host *host, uint64_t id)
{
	__session_row struct pc_session_row row = { 0 };
	__enclosure struct pc_enclosure *enclosure = NULL;
	struct pc_ending ending = { .status = PC_NO_STATUS, .orphaned = true };
	int result = pc_store_get_session(host->store, id, &row);

	enclosure = pc_enclosure_find(host->instance, id,
				      json_string_value(json_object_get(row.details, "cgroup")));
	if (result == -ENOENT) {
		/* A try, a start cut short, or a deleted store: we cannot tell which process is the
		 * command. */
		bool busy = enclosure->cgroup >= 0 && pc_cgroup_is_populated(enclosure->cgroup);

		return busy ? 0 : pc_enclosure_destroy(enclosure);
	}
	PC_TRY(result);
	if (row.ended)
		return pc_enclosure_destroy(enclosure);
	if (!command_is_running(row.details))
		return pc_finish(host, enclosure, &row, &ending);
	if (!strcmp(pc_json_string(row.details, "file_backend"), "fsnotify"))
		return pc_doubt_labels(host, &row);
	return 0;
}

static void try_session(struct pc_host *host, uint64_t id)
{
	if (pc_instance_lock(host->instance, id, false) && sweep_session(host, id))
		pc_say("cannot clear up session " PC_ID_FORMAT ": %s", id, pc_error_message());
}

void pc_sweep(struct pc_host *host)
{
	__session_rows pc_session_rows rows = { 0 };
	__strings pc_strings pinned = { 0 };

	if (pc_store_list_sessions(host->store, false, &rows))
		pc_say("cannot look for sessions to clear up: %s", pc_error_message());
	pc_vec_each(row, &rows)
		try_session(host, row->id);
	if (pc_group_is_loaded(host->instance, PC_GROUP_CORE))
		pc_dir_list(host->instance->pins, "sessions", DT_DIR, &pinned);
	pc_vec_each(name, &pinned)
		try_session(host, strtoull(*name, NULL, 16));
	pc_instance_reap_abandoned();
}
