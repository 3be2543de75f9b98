// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The notes that tell the gateway of its connections, and hiding it from the process. */
#include "net/steer.h"
#include "net/revalidate.h"

__noinline pc_void pc_steered_add(const struct pc_session *session, const struct pc_socket *sock)
{
	struct pc_work *work __work = session && sock ? pc_work_claim(session) : NULL;
	struct pc_counters *counters = work ? pc_counters_of(session) : NULL;
	struct pc_steered_key key;
	struct pc_steered *note;

	if (!work || !sock || !counters)
		return 0;
	__sync_fetch_and_or(&counters->seen, PC_SEEN_TYPE(PC_EVENT_REQUEST));
	note = &work->steered;
	note->socket = sock->cookie;
	note->peer = sock->peer;
	note->rule = sock->decision.rule;
	note->generation = sock->decision.generation;
	note->by_name = sock->decision.inspect == PC_INSPECT_SERVER_NAME;
	note->is_proxy = sock->stream.proxy;
	bpf_probe_read_kernel(&note->name, sizeof(note->name), &sock->name);
	bpf_probe_read_kernel(&note->task, sizeof(note->task), &sock->task);
	key = pc_steered_key_of(sock);
	pc_quota_put(&steered, PC_QUOTA_STEERED,
		     pc_quota_now(PC_QUOTA_STEERED, PC_ENTRIES(steered), PC_QUOTA_OF_STEERED), &key,
		     note);
	return 0;
}

__noinline pc_void pc_steered_drop(const struct pc_socket *sock)
{
	struct pc_steered_key key;

	if (!sock)
		return 0;
	key = pc_steered_key_of(sock);
	pc_quota_delete(&steered, PC_QUOTA_STEERED, &key);
	return 0;
}

static __always_inline const struct pc_endpoint *intended_peer(struct bpf_sock_addr *ctx)
{
	struct pc_session *session = pc_session_attached();
	struct pc_socket *sock = session ? pc_socket_of(session, ctx->sk) : NULL;

	if (!sock || !sock->steered)
		return NULL;
	ctx->user_port = bpf_htons(sock->peer.port);
	return &sock->peer;
}

/* These two are attached only to sessions that have a gateway. */
SEC("cgroup/getpeername4")
int getpeername4(struct bpf_sock_addr *ctx)
{
	const struct pc_endpoint *peer = intended_peer(ctx);

	if (peer)
		ctx->user_ip4 = peer->addr.words[3];
	return 1;
}

SEC("cgroup/getpeername6")
int getpeername6(struct bpf_sock_addr *ctx)
{
	const struct pc_endpoint *peer = intended_peer(ctx);

	if (peer)
		pc_set_user_ip6(ctx, peer->addr);
	return 1;
}
