// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The process behind an event. */
#include "core/task.h"
#include "core/path.h"

/* In a pod, that is the container's. */
static __always_inline __u32 child_cgroup_of(const struct pc_session *session, void *cgroup)
{
	__u32 level = BPF_CORE_READ((struct cgroup *)cgroup, level);

	for (__u32 i = 1; i <= PC_SESSION_LEVEL_MAX && i < level; i++)
		if (pc_cgroup_ancestor_id(cgroup, i) == session->cgroup)
			return pc_cgroup_ancestor_id(cgroup, i + 1);
	return 0;
}

static __always_inline bool is_described(const struct pc_task_info *info,
					 const struct task_struct *task)
{
	return info->process.pid == (__u32)task->tgid && info->exec_id == (__u32)task->self_exec_id;
}

/* All but its executable. */
static __always_inline void describe(const struct pc_work *work, struct pc_task_info *info,
				     struct task_struct *task)
{
	/* Threads, io_uring's workers among them, act for their process. */
	info->process.pid = task->tgid;
	info->process.ppid = task->group_leader->real_parent->tgid;
	info->exec_id = task->self_exec_id;
	if (work->session.kind == PC_SESSION_ATTACHED)
		info->child_cgroup =
			child_cgroup_of(&work->session, BPF_CORE_READ(task, cgroups, dfl_cgrp));
	else
		info->child_cgroup = 0;
	bpf_core_read(info->process.comm, sizeof(info->process.comm), &task->group_leader->comm);
}

__noinline pc_void pc_task_describe(struct pc_work *work)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pc_task_info *info;
	bool is_same;

	if (!work)
		return 0;
	/* A workspace tends to serve one process many times over, and the path is the dear part. */
	info = &work->task;
	is_same = is_described(info, task) &&
		  work->task_started == task->group_leader->start_boottime;
	info->process.uid = task->real_cred->uid.val;
	describe(work, info, task);
	if (is_same)
		return 0;
	work->task_started = task->group_leader->start_boottime;
	pc_path_of_file(&work->path, (__u64)BPF_CORE_READ(task, mm, exe_file), PC_EXE_MAX);
	info->exe_cut = !work->path.done;
	info->exe_len = pc_path_len(&work->path);
	bpf_probe_read_kernel(info->exe, pc_cap(info->exe_len, PC_EXE_MAX),
			      pc_path_text(&work->path));
	return 0;
}

__noinline pc_void pc_task_refresh(struct pc_work *work, struct pc_task_info *info)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!work || !info)
		return 0;
	info->process.uid = task->real_cred->uid.val;
	if (is_described(info, task))
		return 0;
	pc_task_describe(work);
	bpf_probe_read_kernel(info, sizeof(*info), &work->task);
	return 0;
}
