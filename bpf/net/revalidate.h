/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sockets whose verdict is out of date: from before an attach, a reload or a taint. */
#pragma once

#include "net/packet.h"
#include "net/rules.h"
#include "net/server_name.h"

/* No process need be there when a rule expires, so what rests on one is judged at each packet. */
static __always_inline bool pc_socket_predates_policy(const struct pc_session *session,
						      const struct pc_socket *sock)
{
	return sock->unjudged || sock->decision.generation != session->generation ||
	       (sock->decision.needs & PC_NEEDS_REJUDGING);
}

/* What is known of @sk, unless that is left from an earlier session on the same cgroup. */
static __always_inline struct pc_socket *pc_socket_of(const struct pc_session *session, void *sk)
{
	struct pc_socket *sock = sk ? bpf_sk_storage_get(&sockets, sk, NULL, 0) : NULL;

	return sock && sock->session == session->id ? sock : NULL;
}

pc_void pc_socket_wipe(struct pc_socket *sock);

/* The same, or else a blank record. */
static __always_inline struct pc_socket *pc_socket_claim(const struct pc_session *session, void *sk)
{
	struct pc_socket *sock =
		bpf_sk_storage_get(&sockets, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	if (sock && sock->session && sock->session != session->id)
		pc_socket_wipe(sock);
	if (sock)
		sock->session = session->id;
	return sock;
}

/* Makes a record for the packet's socket, which was there before the session. */
pc_void pc_socket_inherit(struct __sk_buff *skb, const struct pc_session *session);

static __always_inline struct pc_socket *pc_socket_of_packet(struct __sk_buff *skb,
							     const struct pc_session *session)
{
	struct pc_socket *sock = pc_socket_of(session, pc_packet_sk(skb));

	if (sock || !pc_session_has_older_sockets(session))
		return sock;
	pc_socket_inherit(skb, session);
	return pc_socket_of(session, pc_packet_sk(skb));
}

/*
 * Judges the socket's peer by the present policy, in work->decision, and makes that its verdict.
 * The reason PC_REASON_LOOPBACK_OWN is provisional, as it is from pc_judge_destination.
 */
pc_void pc_socket_revalidate(struct pc_work *work, struct pc_socket *sock, __u32 proto);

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
