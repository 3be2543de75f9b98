// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Hooks on socket calls. They run in the acting task and see the destination before NAT, so this is
 * where it is judged; the socket's storage carries the verdict and the process to the packet hooks.
 */
#include <linux/errno.h>

#include "net/dns.h"
#include "net/flow.h"
#include "net/revalidate.h"
#include "net/steer.h"

#define REFUSE false
#define PROCEED true

static __always_inline struct pc_socket *adopt(void *ctx, struct bpf_sock *sk, struct pc_work *work)
{
	struct pc_socket *sock = pc_socket_claim(&work->session, sk);

	if (!sock)
		return NULL;
	sock->cookie = bpf_get_socket_cookie(ctx);
	sock->netns = bpf_get_netns_cookie(ctx);
	pc_task_refresh(work, &sock->task);
	return sock;
}

static __always_inline bool create(struct bpf_sock *sk)
{
	struct pc_session *session = pc_session_attached();
	struct pc_work *work __work = session ? pc_work_claim(session) : NULL;
	struct pc_socket *sock = work ? adopt(sk, sk, work) : NULL;
	__u32 type = sk->type, protocol = sk->protocol;

	if (!sock)
		return session && session->audit;
	sock->exempt = pc_session_exempts_current(session);
	if (sock->exempt || (type == SOCK_STREAM && protocol == IPPROTO_TCP) ||
	    (type == SOCK_DGRAM && protocol == IPPROTO_UDP))
		return PROCEED;

	if (protocol != IPPROTO_MPTCP) {
		pc_flow_report_protocol(work, sock,
					protocol | (type == SOCK_RAW ? PC_PROTO_RAW : 0));
		return session->audit;
	}

	/* MPTCP opens further paths on its own. This error sends its users back to plain TCP. */
	pc_decide(work, false, PC_REASON_MPTCP, 0);
	if (!session->audit)
		bpf_set_retval(-EPROTONOSUPPORT);
	pc_name_clear(&work->name);
	pc_flow_report_connect(work, sock, IPPROTO_TCP, &sock->peer, 0);
	return session->audit;
}

SEC("cgroup/sock_create")
int sock_create(struct bpf_sock *sk)
{
	return pc_verdict(create(sk));
}

static __always_inline bool asks_for_errors(const struct bpf_sockopt *ctx)
{
	return (ctx->level == IPPROTO_IP && ctx->optname == IP_RECVERR) ||
	       (ctx->level == IPPROTO_IPV6 && ctx->optname == IPV6_RECVERR);
}

SEC("cgroup/setsockopt")
int set_option(struct bpf_sockopt *ctx)
{
	struct pc_socket *sock = bpf_sk_storage_get(&sockets, ctx->sk, NULL, 0);

	if (sock && ((ctx->level == IPPROTO_IP && ctx->optname == IP_FREEBIND) ||
		     (ctx->level == IPPROTO_IPV6 && ctx->optname == IPV6_FREEBIND)))
		sock->freebind = true;
	/*
	 * With 0 the kernel goes on with the caller's own value, of any size. With -1 it is done.
	 */
	ctx->optlen = -(int)(sock && asks_for_errors(ctx) && pc_dns_is_retry(sock));
	return PROCEED;
}

/* The lock stays taken, so that no late segment begins another answer. */
static __always_inline void end_dns_stream(struct bpf_sock *sk, const struct pc_socket *sock)
{
	struct pc_dns_stream *stream = bpf_sk_storage_get(&dns_streams, sk, NULL, 0);

	if (stream)
		stream->reading = 1;
	pc_dns_tcp_release(sock);
}

SEC("cgroup/sock_release")
int sock_release(struct bpf_sock *sk)
{
	struct pc_session *session = pc_session_attached();
	struct pc_socket *sock = session ? pc_socket_of(session, sk) : NULL;
	struct pc_work *work __work = NULL;
	bool udp = sk->protocol == IPPROTO_UDP;

	if (sock && sock->dns && !udp)
		end_dns_stream(sk, sock);
	if (!sock || (sock->questions <= 0 && !(udp && sock->open)))
		return PROCEED;
	work = pc_work_claim(session);
	if (!work)
		return PROCEED;
	pc_dns_give_up(work, sock);
	if (udp)
		pc_flow_finish(work, sock, IPPROTO_UDP);
	return PROCEED;
}

static __always_inline void set_peer(struct pc_work *work, struct pc_socket *sock,
				     const struct pc_endpoint *to)
{
	sock->peer = *to;
	sock->decision = work->decision;
	sock->taint = work->session.taint;
	sock->unjudged = false;
	sock->name = work->name;
	sock->inbound = work->decision.reason == PC_REASON_INBOUND;
}

static __always_inline bool begin_dns_stream(struct bpf_sock_addr *ctx)
{
	struct pc_dns_stream *stream =
		bpf_sk_storage_get(&dns_streams, ctx->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	if (stream)
		stream->in.have = stream->out.have = 0;
	return stream;
}

static __always_inline void redirect(struct bpf_sock_addr *ctx, const int family,
				     struct pc_addr addr, __u32 port)
{
	ctx->user_port = bpf_htons(port);
	if (family == AF_INET)
		ctx->user_ip4 = addr.words[3];
	else
		pc_set_user_ip6(ctx, addr);
}

static __always_inline bool tcp_connect(struct bpf_sock_addr *ctx, const int family,
					struct pc_work *work, struct pc_socket *sock,
					const struct pc_endpoint *to)
{
	struct pc_endpoint from = { .addr = to->addr };
	__u32 gateway;

	pc_judge_destination(work, to, PC_TCP);
	if (work->decision.reason == PC_REASON_LOOPBACK_OWN)
		pc_check_listener(ctx, work, &from, to, PC_TCP);
	gateway = pc_steer(ctx, work, sock, to);
	if (gateway)
		redirect(ctx, family, pc_gateway_addr(pc_addr_is_v4(&to->addr)), gateway);

	/* A socket can be disconnected and used again. */
	set_peer(work, sock, to);
	sock->open &= !sock->preexisting;
	sock->preexisting = false;
	sock->steered = gateway;
	sock->dns = work->decision.inspect == PC_INSPECT_DNS;
	sock->judged = pc_passes(work);
	sock->refused = sock->tunnel = sock->switched = sock->name_seen = sock->syn_sent = false;
	sock->target_port = 0;
	sock->local = (struct pc_endpoint){ 0 };
	__builtin_memset(&sock->stream, 0, sizeof(sock->stream));
	sock->stream.proxy = work->decision.inspect == PC_INSPECT_PROXY;
	if (!work->decision.allowed)
		sock->decision.inspect = PC_INSPECT_NOTHING;
	else if (sock->dns)
		return begin_dns_stream(ctx) || work->session.audit;

	pc_flow_report_connect(work, sock, IPPROTO_TCP, to, 0);
	/* Scripts that wait for a server to start expect this error. */
	if (!sock->judged && (work->decision.reason == PC_REASON_NO_LISTENER ||
			      work->decision.reason == PC_REASON_GATEWAY_DOWN))
		bpf_set_retval(-ECONNREFUSED);
	return sock->judged;
}

/*
 * Takes note of where a UDP socket is about to send. A connect sends nothing, and getaddrinfo makes
 * many, so it always succeeds and reports nothing. Port 53 is left to the packet hook, which can
 * tell the name. Any other sendto that is not allowed fails here.
 */
__noinline bool pc_udp_address(struct pc_work *work, struct pc_socket *sock,
			       const struct pc_endpoint *to, bool sending)
{
	struct pc_decision decision;

	if (!work || !sock || !to)
		return REFUSE;
	if (sock->open && pc_endpoint_equal(to, &sock->peer) && sock->decision.rule &&
	    sock->decision.allowed)
		return PROCEED; /* a flow that was allowed outlives its grant */
	if (sock->named_other && (pc_socket_predates_taint(&work->session, sock) ||
				  (pc_socket_predates_policy(&work->session, sock) &&
				   !pc_endpoint_equal(to, &sock->peer))))
		sock->named_denied = true;

	pc_judge_datagram(work, sock, to);
	decision = work->decision;
	if (sending && !pc_passes(work) && decision.inspect != PC_INSPECT_DNS) {
		pc_flow_report_connect(work, sock, IPPROTO_UDP, to, 0);
		return REFUSE;
	}
	if (sock->open && !pc_endpoint_equal(to, &sock->peer)) {
		pc_flow_finish(work, sock, IPPROTO_UDP);
		pc_judge_datagram(work, sock, to);
	}
	if (decision.inspect == PC_INSPECT_DNS)
		sock->dns = true;
	else
		sock->named_other = true;
	if (decision.rule)
		sock->began = true;
	if (!decision.allowed)
		sock->named_denied = true;
	if (sock->peer.port && !pc_endpoint_equal(to, &sock->peer))
		sock->named_several = true;
	set_peer(work, sock, to);
	return PROCEED;
}

static __always_inline bool address(struct bpf_sock_addr *ctx, const int family,
				    struct pc_addr addr, bool sending)
{
	struct pc_endpoint to = { addr, bpf_ntohs(ctx->user_port) };
	struct pc_session *session = pc_session_attached();
	struct pc_work *work __work = NULL;
	struct pc_socket *sock;

	/* A connected socket comes here with no address when it sends control messages. */
	if (sending && !to.port)
		return PROCEED;
	work = session ? pc_work_claim(session) : NULL;
	sock = work ? adopt(ctx, ctx->sk, work) : NULL;
	if (!sock)
		return session && session->audit;
	if (sock->exempt)
		return PROCEED;
	pc_addr_resolve_unspecified(&to.addr);
	if (!sending && ctx->protocol == IPPROTO_TCP)
		return tcp_connect(ctx, family, work, sock, &to);
	if (ctx->protocol == IPPROTO_UDP)
		return pc_udp_address(work, sock, &to, sending);
	if (!sock->named_denied && ctx->protocol != IPPROTO_MPTCP) {
		sock->peer.addr = to.addr;
		sock->preexisting = true;
		pc_flow_report_protocol(work, sock, ctx->protocol);
	}
	return session->audit;
}

static __always_inline struct pc_addr user_ip6(const struct bpf_sock_addr *ctx)
{
	return (struct pc_addr){ .words = { ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2],
					    ctx->user_ip6[3] } };
}

SEC("cgroup/connect4")
int connect4(struct bpf_sock_addr *ctx)
{
	return pc_verdict(address(ctx, AF_INET, pc_addr_from_v4(ctx->user_ip4), false));
}

SEC("cgroup/connect6")
int connect6(struct bpf_sock_addr *ctx)
{
	return pc_verdict(address(ctx, AF_INET6, user_ip6(ctx), false));
}

SEC("cgroup/sendmsg4")
int sendmsg4(struct bpf_sock_addr *ctx)
{
	return pc_verdict(address(ctx, AF_INET, pc_addr_from_v4(ctx->user_ip4), true));
}

SEC("cgroup/sendmsg6")
int sendmsg6(struct bpf_sock_addr *ctx)
{
	return pc_verdict(address(ctx, AF_INET6, user_ip6(ctx), true));
}
