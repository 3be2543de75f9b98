/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Building an event in the workspace: begin, add parts in the order of pc_part, submit. */
#pragma once

#include "core/task.h"

pc_void pc_event_begin(struct pc_work *work, enum pc_event_type type,
		       const struct pc_task_info *task);

/* Appends to a part, or flags the part as cut. */
static __always_inline void pc_event_append(struct pc_work *work, const enum pc_part part,
					    const void *from, __u32 len)
{
	if (work->event.len[part] + len > PC_PART_MAX ||
	    bpf_probe_read_kernel(&work->parts[pc_index(work->parts_len, 2 * PC_PART_MAX)],
				  pc_cap(len, PC_PART_MAX), from)) {
		work->event.flags |= PC_EVENT_CUT(part);
		return;
	}
	work->event.len[part] += len;
	work->parts_len += len;
}

pc_void pc_event_submit(struct pc_work *work);

/* Begins an event about a socket, with the verdict of work->decision and work->name as subject. */
pc_void pc_event_begin_net(struct pc_work *work, enum pc_event_type type,
			   const struct pc_socket *sock, __u32 proto);

static __always_inline void pc_event_begin_current(struct pc_work *work, enum pc_event_type type)
{
	pc_task_describe(work);
	pc_event_begin(work, type, &work->task);
}

static __always_inline void pc_decide(struct pc_work *work, bool allowed, __u8 reason, __u32 rule)
{
	work->decision = (struct pc_decision){ .allowed = allowed,
					       .reason = reason,
					       .rule = rule,
					       .generation = work->session.generation };
}

/* Whether what was decided on goes ahead. */
static __always_inline bool pc_passes(const struct pc_work *work)
{
	return work->decision.allowed || work->session.audit;
}

/* What events say of it. */
static __always_inline enum pc_verdict pc_decision_verdict(const struct pc_work *work)
{
	if (!work->decision.allowed)
		return work->session.audit ? PC_VERDICT_AUDIT : PC_VERDICT_DENY;
	return work->decision.reason == PC_REASON_TAINTED ? PC_VERDICT_AUDIT : PC_VERDICT_ALLOW;
}

/* An `escape` event about the current task. @target is the address of a string in the kernel. */
pc_void pc_event_report_escape(const struct pc_session *session, enum pc_reason reason,
			       __u64 target);
