// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/probe.h"

#include <sys/wait.h>

#include "sys/cgroup.h"
#include "sys/netns.h"

static int try_in(struct pc_session_cgroup *cg, struct pc_probe *probe)
{
	struct pc_counters counters;
	int child, status = -1;
	uint64_t netns;

	if (probe->prepare)
		PC_TRY(probe->prepare(cg, probe->context));
	PC_TRY(pc_netns_cookie(0, &netns));
	probe->settings.kind = PC_SESSION_PROBE;
	probe->settings.loopback = PC_LOOPBACK_DENY;
	probe->settings.netns = netns;
	PC_TRY(pc_session_cgroup_attach(cg, &probe->settings));
	child = pc_cgroup_fork(cg->fd);
	PC_TRY(child);
	if (!child)
		_exit(!probe->act(cg, probe->context));
	waitpid(child, &status, 0);
	PC_TRY(pc_session_cgroup_counters(cg, &counters));
	if (status || (counters.seen & probe->expected) != probe->expected)
		return pc_fail(EIO, "in a live try, %s", probe->failure);
	return 0;
}

int pc_probe_run(struct pc_instance *instance, struct pc_probe probe)
{
	__session_cgroup struct pc_session_cgroup *cg = NULL;
	__free char *cause = NULL;
	int result;

	PC_TRY(pc_session_cgroup_create(instance, 0, &cg));
	result = try_in(cg, &probe);
	cause = pc_strdup(pc_error_message());
	PC_TRY(pc_session_cgroup_destroy(cg));
	return result ? pc_fail(-result, "%s", cause) : 0;
}
