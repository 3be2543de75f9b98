/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Steering a connection to the gateway. Only the socket's destination changes: it stays under the
 * packet programs, so server names, taint, reloads and meters hold for it as for any other.
 */
#pragma once

#include "net/destination.h"

#define PC_QUOTA_OF_STEERED 2048

static __always_inline struct pc_addr pc_gateway_addr(bool v4)
{
	return v4 ? pc_addr_from_v4(bpf_htonl(INADDR_LOOPBACK)) :
		    (struct pc_addr){ .words = { 0, 0, 0, bpf_htonl(1) } };
}

static __always_inline void pc_set_user_ip6(volatile struct bpf_sock_addr *ctx, struct pc_addr addr)
{
#pragma clang loop unroll(full)
	for (int i = 0; i < 4; i++)
		ctx->user_ip6[i] = addr.words[i];
}

/*
 * The port of the gateway in the socket's namespace, or 0 unless that very process listens there.
 */
static __always_inline __u32 pc_gateway_find(void *ctx, const struct pc_socket *sock, bool v4)
{
	struct pc_gateway *gateway = bpf_map_lookup_elem(
		&gateways, &(struct pc_gateway_key){ sock->session, sock->netns });
	struct pc_endpoint at = { pc_gateway_addr(v4), gateway ? gateway->port : 0 };
	struct bpf_sock *listener = gateway ? pc_find_receiver(ctx, &at, 0, &at, PC_TCP) : NULL;
	__u64 cookie;

	if (!gateway || !listener)
		return 0;
	cookie = BPF_CORE_READ((struct sock *)pc_address(listener), __sk_common.skc_cookie.counter);
	bpf_sk_release(listener);
	return cookie == (v4 ? gateway->listener4 : gateway->listener6) ? at.port : 0;
}

/*
 * Call after pc_judge_destination. Returns the port that the connection has to go to, or 0. With no
 * gateway it is denied, unless it may be for another host and its server name will tell.
 */
static __always_inline __u32 pc_steer(struct bpf_sock_addr *ctx, struct pc_work *work,
				      const struct pc_socket *sock, const struct pc_endpoint *to)
{
	__u8 inspect = work->decision.inspect;
	bool is_tied;
	__u32 port;

	if (!(work->decision.needs & PC_NEEDS_GATEWAY) || !pc_passes(work))
		return 0;
	is_tied = ctx->sk->bound_dev_if > LOOPBACK_IFINDEX; /* then it cannot reach loopback */
	port = is_tied ? 0 : pc_gateway_find(ctx, sock, pc_addr_is_v4(&to->addr));
	if (!port && work->decision.allowed && inspect != PC_INSPECT_PROXY &&
	    (inspect != PC_INSPECT_SERVER_NAME || !work->leads.has_unsteered))
		pc_decide(work, false, is_tied ? PC_REASON_NOT_STEERED : PC_REASON_GATEWAY_DOWN,
			  work->decision.rule);
	if (port && inspect == PC_INSPECT_WATCH)
		work->decision.inspect = PC_INSPECT_NOTHING;
	return port;
}

static __always_inline struct pc_steered_key pc_steered_key_of(const struct pc_socket *sock)
{
	return (struct pc_steered_key){ { sock->session, sock->netns }, sock->local };
}

/* Leaves a note of the connection for the gateway, once its own port is known. */
pc_void pc_steered_add(const struct pc_session *session, const struct pc_socket *sock);

/* Takes that back, for a connection that the gateway will never see. */
pc_void pc_steered_drop(const struct pc_socket *sock);
