// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The process behind an event. */
#include "core/task.h"
#include "core/path.h"

/* In a pod, that is the container's. */
static __always_inline __u32 branch_of(const struct pc_session *session, void *cgroup)
{
	__u32 level = BPF_CORE_READ((struct cgroup *)cgroup, level);

	for (__u32 i = 1; i <= PC_SESSION_LEVEL_MAX && i < level; i++)
		if (pc_cgroup_ancestor_id(cgroup, i) == session->cgroup)
			return pc_cgroup_ancestor_id(cgroup, i + 1);
	return 0;
}

static __always_inline bool is_described(const struct pc_actor *actor,
					 const struct task_struct *task)
{
	return actor->process.pid == (__u32)task->tgid &&
	       actor->exec_id == (__u32)task->self_exec_id;
}

/* All but its executable. */
static __always_inline void describe(const struct pc_work *work, struct pc_actor *actor,
				     struct task_struct *task)
{
	/* Threads, io_uring's workers among them, act for their process. */
	actor->process.pid = task->tgid;
	actor->process.ppid = task->group_leader->real_parent->tgid;
	actor->exec_id = task->self_exec_id;
	if (work->session.kind == PC_SESSION_ATTACHED)
		actor->branch = branch_of(&work->session, BPF_CORE_READ(task, cgroups, dfl_cgrp));
	else
		actor->branch = 0;
	bpf_core_read(actor->process.comm, sizeof(actor->process.comm), &task->group_leader->comm);
}

__noinline int pc_actor_of_current(struct pc_work *work)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pc_actor *actor;
	bool is_same;

	if (!work)
		return 0;
	/* A workspace tends to serve one process many times over, and the path is the dear part. */
	actor = &work->actor;
	is_same = is_described(actor, task) &&
		  work->actor_started == task->group_leader->start_boottime;
	actor->process.uid = task->real_cred->uid.val;
	describe(work, actor, task);
	if (is_same)
		return 0;
	work->actor_started = task->group_leader->start_boottime;
	pc_path_of_file(work, (__u64)BPF_CORE_READ(task, mm, exe_file), PC_EXE_MAX);
	actor->exe_cut = !work->path.done;
	actor->exe_len = pc_path_len(work);
	bpf_probe_read_kernel(actor->exe, pc_cap(actor->exe_len, PC_EXE_MAX), pc_path_text(work));
	return 0;
}

__noinline int pc_actor_refresh(struct pc_work *work, struct pc_actor *actor)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!work || !actor)
		return 0;
	actor->process.uid = task->real_cred->uid.val;
	if (is_described(actor, task))
		return 0;
	pc_actor_of_current(work);
	return (int)bpf_probe_read_kernel(actor, sizeof(*actor), &work->actor);
}
