// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Events. Each takes the session's next number before it tries the ring, so a loss leaves a gap.
 * Losses are also counted, and a `lost` event precedes the next one that fits.
 */
#include <linux/in.h>

#include "event.h"
#include "path.h"

#define RATION (PC_RING_SIZE / 64)

/* In a pod, that is the container's. */
static __always_inline __u32 branch_of(const struct pc_session *session, void *cgroup)
{
	__u32 level = BPF_CORE_READ((struct cgroup *)cgroup, level);

	for (__u32 i = 1; i <= PC_SESSION_LEVEL_MAX && i < level; i++)
		if (pc_cgroup_ancestor_id(cgroup, i) == session->cgroup)
			return pc_cgroup_ancestor_id(cgroup, i + 1);
	return 0;
}

__noinline int pc_actor_refresh(struct pc_work *work, struct pc_actor *actor)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!work || !actor)
		return 0;
	actor->process.uid = task->real_cred->uid.val;
	if (actor->process.pid == (__u32)task->tgid && actor->exec_id == (__u32)task->self_exec_id)
		return 0;

	/* Threads, io_uring's workers among them, act for their process. */
	actor->process.pid = task->tgid;
	actor->process.ppid = task->group_leader->real_parent->tgid;
	actor->exec_id = task->self_exec_id;
	if (work->session.kind == PC_SESSION_ATTACHED)
		actor->branch = branch_of(&work->session, BPF_CORE_READ(task, cgroups, dfl_cgrp));
	else
		actor->branch = 0;
	bpf_core_read(actor->process.comm, sizeof(actor->process.comm), &task->group_leader->comm);

	pc_path_of_file(work, (__u64)BPF_CORE_READ(task, mm, exe_file), PC_EXE_MAX);
	actor->exe_cut = !work->path.done;
	actor->exe_len = pc_path_len(work);
	bpf_probe_read_kernel(actor->exe, pc_cap(actor->exe_len, PC_EXE_MAX), pc_path_text(work));
	return 0;
}

__noinline int pc_event_begin(struct pc_work *work, __u32 type, const struct pc_actor *actor)
{
	if (!work || !actor)
		return 0;
	work->event = (struct pc_event){ .session = work->session.id,
					 .type = type,
					 .generation = work->session.generation };
	work->event.process = actor->process;
	work->event.net.branch = actor->branch;
	work->event.flags = actor->exe_cut ? PC_EVENT_EXE_CUT : 0;
	work->parts_len = 0;
	pc_event_append(work, PC_PART_EXE, actor->exe, actor->exe_len);
	return 0;
}

__noinline int pc_event_begin_net(struct pc_work *work, __u32 type, const struct pc_socket *sock,
				  __u32 proto)
{
	struct pc_event *event;

	if (!work || !sock)
		return 0;
	event = &work->event;
	pc_event_begin(work, type, &sock->actor);
	if (!work->decision.allowed)
		event->verdict = work->session.audit ? PC_VERDICT_AUDIT : PC_VERDICT_DENY;
	else if (work->decision.reason == PC_REASON_TAINTED)
		event->verdict = PC_VERDICT_AUDIT;
	event->reason = work->decision.reason;
	event->rule = work->decision.rule;
	event->generation = work->decision.generation;
	event->preexisting = sock->preexisting;
	event->flags |= sock->inbound ? PC_EVENT_INBOUND : 0;
	event->net.netns = sock->netns;
	event->net.socket = sock->cookie;
	event->net.peer = sock->peer;
	if (proto == IPPROTO_TCP)
		event->net.wire = sock->announced;
	event->net.local = sock->local;
	event->net.proto = proto;
	pc_event_append(work, PC_PART_SUBJECT, work->name.text, work->name.len);
	return 0;
}

static __always_inline void report_losses(const struct pc_work *work, struct pc_tally *tally)
{
	struct pc_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

	if (!event)
		return;
	*event = (struct pc_event){ .type = PC_EVENT_LOST };
	event->session = work->event.session;
	event->lost = __sync_lock_test_and_set(&tally->unreported, 0);
	if (!event->lost) {
		bpf_ringbuf_discard(event, 0);
		return;
	}
	event->time = bpf_ktime_get_tai_ns();
	event->seq = __sync_fetch_and_add(&tally->seq, 1) + 1;
	bpf_ringbuf_submit(event, 0);
}

/* Once the ring is half full each session gets a ration, so a flood costs only the flooder. */
static __always_inline bool within_ration(struct pc_tally *tally, __u64 size)
{
	if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < PC_RING_SIZE / 2) {
		tally->rationed = 0;
		return true;
	}
	return __sync_fetch_and_add(&tally->rationed, size) < RATION;
}

__noinline int pc_event_submit(struct pc_work *work)
{
	struct pc_tally *tally = work ? pc_tally_of(&work->session) : NULL;
	struct pc_event *event;
	__u64 size;
	bool fits;

	if (!tally || work->session.closed)
		return 0;
	event = &work->event;
	if (work->session.kind == PC_SESSION_TRIAL) {
		__sync_fetch_and_or(&tally->tried, event->type == PC_EVENT_FILE ?
							   PC_TRIED_FILE_OP(event->file.op) :
							   PC_TRIED_TYPE(event->type));
		return 0;
	}
	size = sizeof(*event) + pc_cap(work->parts_len, sizeof(work->parts));
	fits = within_ration(tally, size) || (event->flags & PC_EVENT_URGENT);
	if (fits && tally->unreported)
		report_losses(work, tally);
	event->time = bpf_ktime_get_tai_ns();
	event->seq = __sync_fetch_and_add(&tally->seq, 1) + 1;
	if (!fits || bpf_ringbuf_output(&events, event, size, 0))
		__sync_fetch_and_add(&tally->unreported, 1);
	return 0;
}
