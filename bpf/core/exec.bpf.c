// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The `exec` event. */
#include "core/event.h"

__noinline pc_void pc_exec_report(const struct pc_session *session)
{
	struct pc_work *work __work = session ? pc_work_claim(session) : NULL;
	struct mm_struct *mm;
	__u64 len;

	if (!work)
		return 0;
	pc_event_begin_current(work, PC_EVENT_EXEC);

	/* execve has just written these pages, and the new program has not yet run. */
	mm = bpf_get_current_task_btf()->mm;
	len = pc_cap(mm->arg_end - mm->arg_start, PC_PART_MAX);
	if (bpf_probe_read_user(work->path.text, len, (void *)mm->arg_start))
		len = 0;
	if (len < mm->arg_end - mm->arg_start)
		work->event.flags |= PC_EVENT_SUBJECT_CUT;
	pc_event_append(work, PC_PART_SUBJECT, work->path.text, len);
	pc_event_submit(work);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int trace_exec(void *ctx)
{
	struct pc_session *session;

	pc_each_current_session(session)
		pc_exec_report(session);
	return 0;
}
