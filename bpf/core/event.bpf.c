// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Events. Each takes the session's next number before it tries the ring, so a loss leaves a gap.
 * Losses are also counted, and a `lost` event precedes the next one that fits.
 */
#include <linux/in.h>

#include "core/event.h"
#include "core/trigger.h"

#define RESERVE (8 << 20)
#define URGENT_RESERVE (1 << 20)
#define RATION (RESERVE / 32)
#define WAKING_STEP (256 << 10)

__noinline pc_void pc_event_begin(struct pc_work *work, enum pc_event_type type,
				  const struct pc_task_info *task)
{
	if (!work || !task)
		return 0;
	work->event = (struct pc_event){ .session = work->session.id,
					 .type = type,
					 .generation = work->session.generation };
	work->event.process = task->process;
	work->event.net.child_cgroup = task->child_cgroup;
	work->event.flags = task->exe_cut ? PC_EVENT_EXE_CUT : 0;
	work->parts_len = 0;
	pc_event_append(work, PC_PART_EXE, task->exe, task->exe_len);
	return 0;
}

__noinline pc_void pc_event_begin_net(struct pc_work *work, enum pc_event_type type,
				      const struct pc_socket *sock, __u32 proto)
{
	struct pc_event *event;

	if (!work || !sock)
		return 0;
	event = &work->event;
	pc_event_begin(work, type, &sock->task);
	event->verdict = pc_decision_verdict(work);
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

static __always_inline void report_losses(const struct pc_work *work, struct pc_counters *counters)
{
	struct pc_event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

	if (!event)
		return;
	*event = (struct pc_event){ .type = PC_EVENT_LOST };
	event->session = work->event.session;
	event->lost = __sync_lock_test_and_set(&counters->unreported, 0);
	if (!event->lost) {
		bpf_ringbuf_discard(event, 0);
		return;
	}
	event->time = bpf_ktime_get_tai_ns();
	event->seq = __sync_fetch_and_add(&counters->seq, 1) + 1;
	bpf_ringbuf_submit(event, 0);
}

/* Each session has a ration of the ring's last bytes, so a flood costs only the flooder. */
static __always_inline bool within_ration(struct pc_counters *counters, __u64 backlog, __u64 size)
{
	__u64 room = bpf_ringbuf_query(&events, BPF_RB_RING_SIZE);

	if (backlog + RESERVE < room) {
		if (counters->rationed)
			counters->rationed = 0;
		return true;
	}
	return backlog + URGENT_RESERVE < room &&
	       __sync_fetch_and_add(&counters->rationed, size) < RATION;
}

/*
 * Waking the collector costs more than the event. It looks by itself many times a second, so it is
 * woken only for what it may have to act on, and as a backlog builds up.
 */
static __always_inline __u64 waking(const struct pc_event *event, __u64 backlog, __u64 size)
{
	bool is_routine = event->verdict == PC_VERDICT_ALLOW && !pc_event_is_alert(event);

	return is_routine && backlog % WAKING_STEP + size < WAKING_STEP ? BPF_RB_NO_WAKEUP :
									  BPF_RB_FORCE_WAKEUP;
}

__noinline pc_void pc_event_submit(struct pc_work *work)
{
	struct pc_counters *counters = work ? pc_counters_of(&work->session) : NULL;
	struct pc_event *event;
	__u64 size, backlog, kind;
	bool fits;

	if (!counters || work->session.closed)
		return 0;
	event = &work->event;
	kind = PC_SEEN_TYPE(event->type);
	if (event->type == PC_EVENT_FILE)
		kind = PC_SEEN_FILE_OP(event->file.op);
	if (!(counters->seen & kind))
		__sync_fetch_and_or(&counters->seen, kind);
	if (work->session.kind == PC_SESSION_PROBE)
		return 0;
	size = sizeof(*event) + pc_cap(work->parts_len, sizeof(work->parts));
	backlog = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
	fits = within_ration(counters, backlog, size) || (event->flags & PC_EVENT_URGENT);
	if (fits && counters->unreported)
		report_losses(work, counters);
	event->time = bpf_ktime_get_tai_ns();
	event->seq = __sync_fetch_and_add(&counters->seq, 1) + 1;
	if (!fits || bpf_ringbuf_output(&events, event, size, waking(event, backlog, size)))
		__sync_fetch_and_add(&counters->unreported, 1);
	if (!pc_event_is_alert(event))
		return 0;
	pc_trigger_count(event->session, PC_TRIGGER_ON_ALERT);
	/* A request that a volume refuses has been counted with the volume's own event. */
	if (event->verdict != PC_VERDICT_ALLOW && event->reason != PC_REASON_VOLUME)
		pc_trigger_count(event->session, PC_TRIGGER_ON_DENIALS);
	return 0;
}

__noinline pc_void pc_event_report_escape(const struct pc_session *session, enum pc_reason reason,
					  __u64 target)
{
	struct pc_work *work __work = session ? pc_work_claim(session) : NULL;
	long len;

	if (!work)
		return 0;
	pc_event_begin_current(work, PC_EVENT_ESCAPE);
	work->event.reason = reason;
	work->event.verdict = reason == PC_REASON_LOCKED_DOWN ? PC_VERDICT_DENY : PC_VERDICT_ALLOW;
	len = bpf_probe_read_kernel_str(work->path.text, PC_PART_MAX, (void *)target);
	pc_event_append(work, PC_PART_SUBJECT, work->path.text, len > 0 ? len - 1 : 0);
	pc_event_submit(work);
	return 0;
}
