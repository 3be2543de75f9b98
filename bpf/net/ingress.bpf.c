// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Packets for a session, with NAT undone. Nothing is denied here. An answer is read before the
 * process can see it, so no connect can come too early for its grant.
 */
#include <linux/if_packet.h>

#include "net/dns.h"
#include "net/eviction.h"
#include "net/revalidate.h"

__noinline bool pc_dns_may_answer(const struct pc_session *session, const struct pc_socket *sock,
				  const struct pc_endpoint *from)
{
	struct pc_caller_key key = { .is_resolver = true };

	if (!session || !sock || !from || !pc_session_has_netns(session, sock->netns))
		return false;
	if (from->port == PC_DNS_PORT && pc_addr_is_resolver(session, &from->addr))
		return true;
	if (sock->judged) /* TCP */
		return sock->decision.reason == PC_REASON_RESOLVER &&
		       pc_endpoint_equal(from, &sock->announced);
	key.session = session->id;
	key.socket = sock->cookie;
	key.from = *from;
	return bpf_map_lookup_elem(&callers, &key) != NULL;
}

/* Returns whether the packet is delivered. */
static __always_inline bool on_dns(struct __sk_buff *skb, const struct pc_session *session,
				   struct pc_socket *sock, const struct pc_packet *packet)
{
	struct pc_work *work __work = NULL;
	bool delivered = true;

	if (!pc_dns_may_answer(session, sock, &packet->from))
		return true;
	work = pc_work_claim(session);
	if (!work)
		return session->audit;
	work->packet = *packet;
	work->effort = work->earlier_effort = 0;
	pc_prepare_for_answers(work);
	if (packet->proto == IPPROTO_TCP) {
		delivered = pc_dns_tcp_in(skb, work, sock) == PC_SCAN_PASS || session->audit;
	} else {
		work->dns.message.len = pc_min(packet->len, PC_DNS_MESSAGE_MAX);
		if (pc_skb_load(skb, packet->payload, work->dns.message.bytes, packet->len,
				PC_DNS_MESSAGE_MAX))
			pc_dns_answer(work, sock);
	}
	pc_evict_answers(work);
	return delivered;
}

static __always_inline void on_datagram(struct __sk_buff *skb, const struct pc_session *session,
					struct pc_socket *sock, const struct pc_packet *packet)
{
	struct pc_caller_key key = { session->id, sock->cookie, packet->from };
	bool from_peer = pc_endpoint_equal(&packet->from, &sock->peer);

	if (from_peer)
		__sync_fetch_and_add(&sock->received, packet->len);
	/* After a taint, a former peer must not come back as a caller. */
	if ((!from_peer || sock->inbound) && skb->pkt_type == PACKET_HOST &&
	    pc_session_has_netns(session, sock->netns))
		pc_note_caller(session, &key, !sock->began || !pc_is_tainted(session));
}

SEC("cgroup_skb/ingress")
int ingress(struct __sk_buff *skb)
{
	struct pc_socket *sock = pc_packet_storage(skb, &sockets);
	struct pc_session *session;
	struct pc_packet packet;

	if (pc_socket_protocol(skb) != IPPROTO_UDP &&
	    (!sock || (!sock->dns && !sock->stream.wants_tunnel && !sock->stream.wants_switch)))
		return 1;
	session = pc_session_attached();
	sock = session ? pc_socket_of_packet(skb, session) : NULL;
	if (!sock || sock->exempt || !pc_packet_read(skb, &packet))
		return 1;
	if (sock->dns)
		return pc_verdict(on_dns(skb, session, sock, &packet));
	if (packet.proto == IPPROTO_UDP)
		on_datagram(skb, session, sock, &packet);
	else
		pc_server_name_response(skb, sock, &packet);
	return 1;
}
