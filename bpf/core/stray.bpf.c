// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Containers that a session starts where no hook of ours sees it, as Docker in Docker does when it
 * has the host's cgroup namespace. The runtime makes a cgroup outside the session, and a program is
 * then executed there in another mount namespace. If a hook has made that cgroup a member by then,
 * all is well.
 */
#include "core/stray.h"

struct pc_stray {
	__u64 sessions[2]; /* the outermost and the innermost that it lies outside of */
	__u64 mounts;	   /* the namespace of the task that made the cgroup */
};

PC_LRU(strays, 1 << 10, __u64, struct pc_stray); /* by the cgroup's id */

static __always_inline __u64 current_mounts(void)
{
	return (__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), nsproxy, mnt_ns);
}

SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(stray_cgroup, struct cgroup *cgroup)
{
	struct pc_stray stray = { .mounts = current_mounts() };
	struct pc_session *session;

	pc_each_current_session(session) {
		if (pc_session_holds(session, pc_address(cgroup)))
			continue;
		if (stray.sessions[0])
			stray.sessions[1] = session->id;
		else
			stray.sessions[0] = session->id;
	}
	if (stray.sessions[0])
		bpf_map_update_elem(&strays, &(__u64){ BPF_CORE_READ(cgroup, kn, id) }, &stray,
				    BPF_ANY);
	return 0;
}

static __always_inline void report_to(__u64 id, struct cgroup *cgroup)
{
	struct pc_session *session = pc_session_of(id);

	if (session && !session->closed && !pc_session_holds(session, (__u64)cgroup))
		pc_event_report_escape(session, PC_REASON_LEFT_SESSION,
				       (__u64)BPF_CORE_READ(cgroup, kn, name));
}

__noinline pc_void pc_stray_report(__u64 task)
{
	struct cgroup *cgroup = BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp);
	__u64 id = BPF_CORE_READ(cgroup, kn, id);
	struct pc_stray *stray = bpf_map_lookup_elem(&strays, &id);

	if (!stray)
		return 0;
	report_to(stray->sessions[0], cgroup);
	report_to(stray->sessions[1], cgroup);
	bpf_map_delete_elem(&strays, &id);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int stray_exec(void *ctx)
{
	struct pc_stray *stray =
		bpf_map_lookup_elem(&strays, &(__u64){ bpf_get_current_cgroup_id() });

	if (stray && stray->mounts != current_mounts())
		pc_stray_report(bpf_get_current_task());
	return 0;
}
