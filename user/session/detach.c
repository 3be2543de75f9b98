// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/detach.h"

#include "cgroup/control.h"
#include "loader/maps.h"
#include "net/reset.h"
#include "session/finish.h"

/*
 * A refused socket still has its data queued, which would leave once the programs are gone. The
 * first reset shows that such sockets can be ended here. In audit mode, no more of them come about.
 */
static int release(const struct pc_session_cgroup *cg)
{
	struct pc_session settings;

	PC_TRY(pc_reset_refused(cg));
	if (!pc_map_find_session(cg->instance, cg->session, &settings) && !settings.closed) {
		settings.audit = true;
		PC_TRY(pc_control_swap(cg->instance, settings));
		pc_map_await_programs();
	}
	PC_TRY(pc_reset_refused(cg));
	return pc_session_cgroup_release(cg);
}

int pc_detach(struct pc_host *host, const struct pc_session_row *row)
{
	struct pc_ending ending = { PC_NO_STATUS, "it was ended by a command" };
	__session_row struct pc_session_row now = { 0 };
	__session_cgroup struct pc_session_cgroup *cg = NULL;

	if (pc_session_row_kind(row) == PC_KIND_RUN)
		return pc_fail(
			EINVAL,
			"its command was started by 'run', and has no life outside its policy; use 'reload' or 'kill'");
	pc_instance_lock(host->instance, row->id, true);
	cg = pc_session_cgroup_find(host->instance, row->id, NULL);
	PC_TRY(pc_store_get_session(host->store, row->id, &now));
	if (now.ended)
		return 0;
	if (!cg->path)
		return pc_fail(ENOENT, "its pins are in a BPF filesystem that is not mounted here");
	if (cg->is_borrowed && cg->fd >= 0) {
		PC_TRY(release(cg));
		ending.reason = "it was detached";
		ending.released = true;
	}
	return pc_finish(host, cg, &now, &ending);
}

int pc_detach_unrecorded(struct pc_instance *instance, uint64_t id)
{
	__session_cgroup struct pc_session_cgroup *cg = pc_session_cgroup_find(instance, id, NULL);

	if (cg->is_borrowed && cg->fd >= 0)
		PC_TRY(release(cg));
	return pc_session_cgroup_destroy(cg);
}
