// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A connection stays if the rule that it runs under is kept, if the peer began it, or if it is
 * ours. */
#include "narrow.h"
#include "destination.h"
#include "server_name.h"

static __always_inline bool is_kept(struct pc_work *work, const struct pc_socket *sock, __u32 proto)
{
	work->name = sock->name;
	if (sock->target_port || (sock->decision.by_name && sock->name_seen)) {
		pc_judge_requested_name(work, sock->target_port ?: sock->peer.port);
		return work->decision.allowed;
	}
	if (sock->decision.by_name)
		pc_find_name_rules(work, &work->name, proto, sock->peer.port);
	else
		pc_find_address_rules(work, &sock->peer, proto);
	return work->found.allow || work->found.proxy;
}

__noinline int pc_narrow_socket(struct pc_work *work, const struct pc_socket *sock, __u32 proto)
{
	bool local, stays;

	if (!work || !sock)
		return 0;
	local = pc_addr_is_local(&work->session, &sock->peer.addr);
	if (sock->inbound)
		stays = work->session.taint != PC_TAINT_CUT;
	else
		stays = sock->decision.rule && is_kept(work, sock, proto);

	if (stays)
		work->decision = sock->decision;
	else if (local && work->session.loopback != PC_LOOPBACK_DENY)
		pc_decide(work, true, PC_REASON_LOOPBACK_OWN, 0);
	else
		pc_decide(work, false, pc_taint_reason(&work->session), 0);
	return 0;
}
