/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a taint does to sockets that were open before it. */
#pragma once

#include "net/rules.h"

static __always_inline bool pc_socket_predates_taint(const struct pc_session *session,
						     const struct pc_socket *sock)
{
	return pc_is_tainted(session) && sock->taint != session->taint;
}

/*
 * Judges the socket's peer again, in work->decision. It stays if the peer began it, or if its
 * address and every name asked on it are kept. The reason PC_REASON_LOOPBACK_OWN is provisional, as
 * it is from pc_judge_destination.
 */
static __always_inline void pc_socket_apply_taint(struct pc_work *work,
						  const struct pc_socket *sock)
{
	if (!pc_taint_takes(work->session.taint, sock->inbound || sock->decision.kept) ||
	    sock->decision.reason == PC_REASON_CONTAINER)
		work->decision = sock->decision;
	else if (work->session.loopback != PC_LOOPBACK_DENY &&
		 pc_addr_is_local(&work->session, &sock->peer.addr))
		pc_decide(work, true, PC_REASON_LOOPBACK_OWN, 0);
	else
		pc_decide(work, false, pc_taint_reason(&work->session), 0);
}
