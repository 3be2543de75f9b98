// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A connection goes on under a new policy if that would have let it begin, however long ago its
 * name was looked up. What it has sent unread cannot be read afterwards, so it is not checked for a
 * server name, and if it leads to a proxy or to what is now inspected, it ends.
 */
#include "net/revalidate.h"
#include "net/destination.h"

static __always_inline void read_ends(const struct bpf_sock *full, struct pc_socket *sock)
{
	/*
	 * volatile, or clang folds these loads into one through a pointer that the verifier
	 * rejects.
	 */
	const volatile struct bpf_sock *sk = full;

	sock->local.port = sk->src_port;
	sock->peer.port = bpf_ntohs(sk->dst_port);
	if (sk->family == AF_INET) {
		sock->local.addr = pc_addr_from_v4(sk->src_ip4);
		sock->peer.addr = pc_addr_from_v4(sk->dst_ip4);
		return;
	}
#pragma clang loop unroll(full)
	for (int i = 0; i < 4; i++) {
		sock->local.addr.words[i] = sk->src_ip6[i];
		sock->peer.addr.words[i] = sk->dst_ip6[i];
	}
}

/* A socket does not remember that it was accepted, but its listener is usually still there. */
static __always_inline bool was_accepted(struct __sk_buff *skb, const struct pc_socket *sock)
{
	struct bpf_sock *listener = pc_find_receiver(skb, &sock->peer, 0, &sock->local, PC_TCP);

	if (listener)
		bpf_sk_release(listener);
	return listener;
}

/* Not every kind of program may delete a record, and clang would call memset. */
__noinline pc_void pc_socket_wipe(struct pc_socket *sock)
{
	for (__u32 i = 0; sock && i < sizeof(*sock) / sizeof(__u64); i++)
		((volatile __u64 *)sock)[i] = 0;
	return 0;
}

__noinline pc_void pc_socket_inherit(struct __sk_buff *skb, const struct pc_session *session)
{
	struct bpf_sock *sk = pc_packet_sk(skb);
	struct pc_socket *sock = sk && session ? pc_socket_claim(session, sk) : NULL;

	if (!sock)
		return 0;
	sock->cookie = bpf_get_socket_cookie(skb);
	sock->netns = pc_skb_netns_cookie(skb);
	if (!sk->dst_port)
		return 0;
	read_ends(sk, sock);
	sock->preexisting = sock->unjudged = true;
	sock->dns = sock->peer.port == PC_DNS_PORT;
	sock->named_other = !sock->dns;
	if (sk->protocol == IPPROTO_TCP && sk->state != BPF_TCP_SYN_SENT)
		sock->inbound = was_accepted(skb, sock);
	return 0;
}

/* Says what is read of a TCP connection from here on, now that work->decision allows its peer. */
static __always_inline void revalidate_reading(struct pc_work *work, struct pc_socket *sock)
{
	__u8 wanted = work->decision.inspect;
	bool kept = work->decision.kept;
	__u8 rejudging = work->decision.needs & PC_NEEDS_REJUDGING;
	bool is_unread =
		sock->preexisting || (sock->sent && !sock->name_seen && !sock->target_port);

	if ((work->decision.needs & PC_NEEDS_GATEWAY) && !sock->steered &&
	    wanted != PC_INSPECT_PROXY && (wanted != PC_INSPECT_SERVER_NAME || is_unread)) {
		pc_decide(work, false, PC_REASON_NOT_STEERED, work->decision.rule);
		return;
	}
	if (wanted == PC_INSPECT_WATCH && (sock->steered || !sock->decision.inspect))
		work->decision.inspect = PC_INSPECT_NOTHING;
	if (wanted == PC_INSPECT_NOTHING || wanted == PC_INSPECT_WATCH ||
	    (wanted == PC_INSPECT_DNS && sock->decision.inspect))
		return;
	if (wanted == PC_INSPECT_DNS) {
		pc_decide(work, false, PC_REASON_BAD_QUESTION, 0);
	} else if (!sock->preexisting && !sock->sent) {
		sock->stream.proxy = wanted == PC_INSPECT_PROXY;
	} else if (wanted == PC_INSPECT_PROXY && !sock->stream.proxy && !sock->target_port) {
		pc_decide(work, false, PC_REASON_UNREAD_PROXY, work->decision.rule);
	} else {
		if (sock->name_seen || sock->target_port) {
			work->name = sock->name;
			pc_judge_requested_name(work, sock->target_port ?: sock->peer.port);
			pc_require_steering(work, sock);
			work->decision.kept &= kept;
			work->decision.needs |= rejudging;
		}
		work->decision.inspect = sock->decision.inspect;
	}
}

__noinline pc_void pc_socket_revalidate(struct pc_work *work, struct pc_socket *sock, __u32 proto)
{
	if (!work || !sock)
		return 0;
	if (sock->inbound || !sock->peer.port) {
		pc_decide(work, sock->inbound, sock->inbound ? PC_REASON_INBOUND : PC_REASON_NONE,
			  0);
	} else {
		pc_judge_destination_at(work, &sock->peer, proto, 0);
		if (!sock->name.len)
			sock->name = work->name;
		if (proto == PC_TCP && work->decision.allowed)
			revalidate_reading(work, sock);
	}
	sock->decision = work->decision;
	sock->unjudged = false;
	return 0;
}
