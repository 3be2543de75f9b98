// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Follows each TCP connection from its start to TCP_CLOSE, which an orphan reaches only after its
 * process is gone. The session's count of them tells user space when its programs may be detached.
 */
#include <linux/in.h>

#include "net/dns.h"
#include "net/flow.h"
#include "net/revalidate.h"
#include "net/steer.h"

static __always_inline void count(const struct pc_session *session, int change)
{
	struct pc_counters *counters = pc_counters_of(session);

	if (counters)
		__sync_fetch_and_add(&counters->connections, change);
}

static __always_inline void read_ends(struct bpf_sock_ops *ops, struct pc_endpoint *local,
				      struct pc_endpoint *remote)
{
	/*
	 * volatile, or clang folds these loads into one through a pointer that the verifier
	 * rejects.
	 */
	volatile struct bpf_sock_ops *ctx = ops;

	local->port = ctx->local_port;
	remote->port = bpf_ntohl(ctx->remote_port);
	if (ctx->family == AF_INET) {
		local->addr = pc_addr_from_v4(ctx->local_ip4);
		remote->addr = pc_addr_from_v4(ctx->remote_ip4);
		return;
	}
#pragma clang loop unroll(full)
	for (int i = 0; i < 4; i++) {
		local->addr.words[i] = ctx->local_ip6[i];
		remote->addr.words[i] = ctx->remote_ip6[i];
	}
}

static __always_inline void opened(struct bpf_sock_ops *ops, const struct pc_session *session,
				   struct pc_socket *sock)
{
	/* A balancer's program may have changed the destination since ours has judged it. */
	read_ends(ops, &sock->local, &sock->announced);
	if (ops->op != BPF_SOCK_OPS_TCP_CONNECT_CB || !sock->judged)
		sock->peer = sock->announced;
	sock->cookie = bpf_get_socket_cookie(ops);
	sock->sent = sock->received = 0;
	if (!sock->open)
		count(session, 1);
	sock->open = true;
	bpf_sock_ops_cb_flags_set(ops,
				  (int)ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG);
}

/* The storage is a copy of the listener's, so the process is the one that made the listener. */
static __always_inline void accepted(const struct pc_session *session, struct pc_socket *sock,
				     __u32 seq)
{
	struct pc_work *work __work = pc_work_claim(session);

	sock->inbound = true;
	sock->taint = PC_TAINT_NONE;
	sock->dns = sock->refused = sock->steered = false;
	sock->sent_seq = sock->checked_seq = seq;
	sock->decision = (struct pc_decision){ .allowed = true,
					       .reason = PC_REASON_INBOUND,
					       .generation = session->generation };
	pc_name_clear(&sock->name);
	if (!work)
		return;
	work->decision = sock->decision;
	work->name = sock->name;
	pc_flow_report_connect(work, sock, IPPROTO_TCP, &sock->peer, 0);
}

static __always_inline void closed(const struct pc_session *session, struct pc_socket *sock,
				   __u64 received)
{
	struct pc_work *work __work = pc_work_claim(session);

	if (sock->dns)
		pc_dns_tcp_release(sock);
	if (sock->refused)
		bpf_map_delete_elem(&refusals, &(struct pc_id_key){ session->id, sock->cookie });
	sock->received = received;
	if (work)
		pc_flow_finish(work, sock, IPPROTO_TCP);
	sock->open = sock->judged = false;
	count(session, -1); /* after the event, which user space then finds in the ring */
}

/* The kernel's count of bytes received includes the FIN. */
static __always_inline __u64 payload_received(struct bpf_sock_ops *ops, struct bpf_sock *sk)
{
	struct sock *full = (void *)bpf_skc_to_tcp_sock(sk);
	__u64 flags = full ? BPF_CORE_READ(full, __sk_common.skc_flags) : 0;
	__u64 bytes = ops->bytes_received;

	return bytes - (bytes && (flags >> bpf_core_enum_value(enum sock_flags, SOCK_DONE) & 1));
}

SEC("sockops")
int tcp_state(struct bpf_sock_ops *ops)
{
	struct bpf_sock *sk = ops->sk;
	struct pc_session *session;
	struct pc_socket *sock;
	__u32 op = ops->op;

	if (op != BPF_SOCK_OPS_TCP_CONNECT_CB && op != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB &&
	    (op != BPF_SOCK_OPS_STATE_CB || ops->args[1] != BPF_TCP_CLOSE))
		return 1;
	/* A closed session's connections are still counted down. */
	session = bpf_map_lookup_elem(&sessions, bpf_get_local_storage(&attachments, 0));
	sock = session ? pc_socket_of(session, sk) : NULL;
	if (!sock || sock->exempt || sock->preexisting)
		return 1;
	if (op != BPF_SOCK_OPS_STATE_CB)
		opened(ops, session, sock);
	else if (sock->open)
		closed(session, sock, payload_received(ops, sk));
	if (op == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
		accepted(session, sock, ops->snd_nxt);
	else if (sock->steered && op == BPF_SOCK_OPS_TCP_CONNECT_CB)
		pc_steered_add(session, sock);
	else if (sock->steered && ops->args[0] == BPF_TCP_SYN_SENT)
		pc_steered_drop(sock);
	return 1;
}
