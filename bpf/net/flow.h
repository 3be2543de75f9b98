/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* `connect` and `flow` events, which the socket hooks and the packet hooks both make. */
#pragma once

#include "core/event.h"

/* Reports work->decision on @to. */
static __always_inline void pc_flow_report_connect(struct pc_work *work,
						   const struct pc_socket *sock, __u32 proto,
						   const struct pc_endpoint *to, __u32 flags)
{
	pc_event_begin_net(work, PC_EVENT_CONNECT, sock, proto);
	work->event.net.peer = *to;
	work->event.flags |= flags;
	pc_event_submit(work);
}

/* Reports a socket that is neither TCP nor UDP, and notes that it has been. */
static __always_inline void pc_flow_report_protocol(struct pc_work *work, struct pc_socket *sock,
						    __u32 proto)
{
	sock->named_denied = true;
	pc_decide(work, false, PC_REASON_PROTOCOL, 0);
	pc_name_clear(&work->name);
	pc_flow_report_connect(work, sock, proto, &sock->peer, 0);
}

/* Reports what the socket has exchanged with its peer, and starts counting anew. */
static __always_inline void pc_flow_finish(struct pc_work *work, struct pc_socket *sock,
					   __u32 proto)
{
	if (!sock->open)
		return;
	sock->open = false;
	if (!sock->dns) {
		/* The flow took place; a denial in the course of it has its own event. */
		pc_decide(work, true, sock->decision.reason, sock->decision.rule);
		work->decision.generation = sock->decision.generation;
		if (work->decision.reason == PC_REASON_TAINTED)
			work->decision.reason =
				work->decision.rule ? PC_REASON_RULE : PC_REASON_NONE;
		work->name = sock->name;
		pc_event_begin_net(work, PC_EVENT_FLOW, sock, proto);
		work->event.net.sent = sock->sent;
		work->event.net.received = sock->received;
		pc_event_submit(work);
	}
	sock->sent = sock->received = 0;
}
