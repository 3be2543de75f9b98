// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What belongs to a session, and the pool of workspaces. */
#include "core/session.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__noinline bool pc_session_is_owned_by(const struct pc_session *session, __u64 task)
{
	struct task_struct *leader = BPF_CORE_READ((struct task_struct *)task, group_leader);
	struct pc_job_owner *owner;

	if (!session)
		return false;
	owner = bpf_map_lookup_elem(&job_owners, &(__u64){ session->id });
	return owner && owner->pid == (__u64)BPF_CORE_READ(leader, tgid) &&
	       owner->started == BPF_CORE_READ(leader, start_boottime) / (NSEC_PER_SEC / USER_HZ);
}

__noinline bool pc_session_holds(const struct pc_session *session, __u64 cgroup)
{
	__u32 level = BPF_CORE_READ((struct cgroup *)cgroup, level);

	for (__u32 i = 1; session && i <= PC_SESSION_LEVEL_MAX && i <= level; i++) {
		__u64 ancestor = pc_cgroup_ancestor_id((void *)cgroup, i);
		struct pc_session *found = bpf_map_lookup_elem(&sessions, &ancestor);

		if (found && found->id == session->id)
			return true;
	}
	return false;
}

__noinline __u64 pc_session_tracing_files(void)
{
	struct pc_session *session;

	pc_each_current_session(session)
		if (session->file_backend)
			return session->cgroup;
	return 0;
}

__noinline bool pc_session_has_netns(const struct pc_session *session, __u64 netns)
{
	return session &&
	       (netns == session->netns || pc_member_has(session, PC_MEMBER_NETWORK, NULL, netns));
}

struct claim {
	__u32 start;
	__u32 index;
};

static long claim_step(__u32 i, struct claim *claim)
{
	__u32 index = claim->start + i;
	struct pc_work *work = bpf_map_lookup_elem(&workspaces, &index);

	if (!work)
		return PC_STOP;
	if (__sync_val_compare_and_swap(&work->busy, 0, 1))
		return PC_NEXT;
	claim->index = index + 1;
	return PC_STOP;
}

__noinline __u32 pc_work_reserve(const struct pc_session *session)
{
	/* Each CPU starts at its own few. The array's tail is a reserve for all of them. */
	struct claim claim = { .start = bpf_get_smp_processor_id() * PC_WORKSPACES_PER_CPU };
	struct pc_work *work;
	__u32 index;

	if (!session)
		return 0;
	bpf_loop(1 << 16, claim_step, &claim, 0);
	index = claim.index - 1;
	work = bpf_map_lookup_elem(&workspaces, &index);
	if (work) {
		work->index = index;
		work->session = *session;
		return claim.index;
	}
	pc_session_count_loss(session);
	return 0;
}
