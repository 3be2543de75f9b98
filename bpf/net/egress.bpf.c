// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Every IP packet of a session passes here. The headers are those after destination NAT, so the
 * verdict of the socket hooks stands wherever it can; this hook makes sure that there was one, and
 * reads the payload where that is part of the policy.
 */
#include "net/dns.h"
#include "net/eviction.h"
#include "net/flow.h"
#include "net/revalidate.h"

enum packet_verdict {
	DROP,
	PASS,
	DROP_QUIETLY, /* as congestion, which a UDP sender is not told of */
};

static __always_inline bool stays_local(const struct __sk_buff *skb)
{
	return skb->ifindex == LOOPBACK_IFINDEX;
}

/*
 * A session could learn an address by forging a resolver's answer to itself, or reach one by
 * forging a call from it and replying. IPv6 lets anyone choose the source, with
 * IP_FREEBIND, and so also have an allowed server's replies sent anywhere.
 */
static __always_inline bool source_is_forged(const struct __sk_buff *skb, struct pc_work *work,
					     const struct pc_socket *sock)
{
	const struct pc_endpoint *from = &work->packet.from;

	if (from->port == PC_DNS_PORT && pc_addr_is_resolver(&work->session, &from->addr))
		return true;
	return (stays_local(skb) || sock->freebind) &&
	       !pc_addr_equal(&from->addr, &work->packet.to.addr) &&
	       pc_session_has_netns(&work->session, sock->netns) &&
	       !pc_addr_is_own(&work->session, &from->addr);
}

/* What `loopback` allowed has to stay in the namespace, and under `own`, in the session. */
__noinline pc_void pc_confirm_packet(struct __sk_buff *skb, struct pc_work *work,
				     const struct pc_socket *sock, __u32 proto)
{
	if (!work || !sock || !work->decision.allowed)
		return 0;
	if (source_is_forged(skb, work, sock))
		pc_decide(work, false, PC_REASON_FORGED_SOURCE, 0);
	else if (work->decision.reason != PC_REASON_LOOPBACK_OWN)
		return 0;
	else if (!stays_local(skb))
		pc_deny_local(work, PC_REASON_LOOPBACK_FOREIGN);
	else
		pc_check_listener(skb, work, &work->packet.from, &work->packet.to, proto);
	return 0;
}

/* A balancer on the socket undoes its translation only after we have seen the answer. */
__noinline pc_void pc_dns_note_route(const struct pc_work *work, const struct pc_socket *sock)
{
	struct pc_caller_key key = { .is_resolver = true };

	if (!work || !sock || sock->named_denied || sock->named_other ||
	    sock->decision.reason != PC_REASON_RESOLVER ||
	    pc_endpoint_equal(&work->packet.to, &sock->peer))
		return 0;
	key.session = work->session.id;
	key.socket = sock->cookie;
	key.from = work->packet.to;
	return pc_note_caller(&work->session, &key, true);
}

__noinline enum packet_verdict pc_udp_question(struct __sk_buff *skb, struct pc_work *work,
					       struct pc_socket *sock)
{
	struct pc_dns_message *message;
	struct pc_packet *packet;
	__u32 fault = 0;

	if (!work || !sock)
		return DROP;
	packet = &work->packet;
	message = &work->dns.message;
	message->len = pc_min(packet->len, PC_DNS_MESSAGE_MAX);
	if (!pc_skb_load(skb, packet->payload, message->bytes, message->len, PC_DNS_MESSAGE_MAX))
		message->len = 0;

	/* NAT may have changed the header, which matters unless only resolvers were named. */
	if ((sock->named_denied || sock->named_other) &&
	    (packet->to.port != PC_DNS_PORT ||
	     !pc_addr_is_resolver(&work->session, &packet->to.addr)))
		fault = PC_REASON_NOT_RESOLVER;
	else if (source_is_forged(skb, work, sock))
		fault = PC_REASON_FORGED_SOURCE;
	else if (skb->gso_size) /* UDP_SEGMENT: several datagrams in one */
		fault = PC_REASON_BAD_QUESTION;
	else if (packet->len <= PC_DNS_QUESTION_MAX && pc_small_datagram_is_zero_copy(skb))
		fault = PC_REASON_ZERO_COPY;
	if (!fault)
		pc_dns_note_route(work, sock);
	if (pc_dns_question(work, sock, fault))
		return PASS;
	if (!pc_reason_is_answered(work->decision.reason))
		return DROP;
	pc_dns_expect_retry(sock);
	return DROP_QUIETLY;
}

/*
 * The header can differ from the peer through NAT, or because the socket has named another peer
 * since this datagram was corked or while another thread was sending it. So the peer's verdict is
 * good for another header only if every destination that the socket ever named was allowed.
 */
static __always_inline const struct pc_endpoint *judge_datagram(struct pc_work *work,
								struct pc_socket *sock)
{
	const struct pc_endpoint *header = &work->packet.to;

	if (sock->named_several || sock->named_denied || !pc_endpoint_equal(header, &sock->peer)) {
		pc_judge_datagram(work, sock, header);
		if (work->decision.allowed || work->decision.rule || sock->named_denied)
			return header;
	}
	work->decision = sock->decision;
	work->name = sock->name;
	return &sock->peer;
}

__noinline enum packet_verdict pc_udp_egress(struct __sk_buff *skb, struct pc_work *work,
					     struct pc_socket *sock)
{
	const struct pc_endpoint *to;

	if (!work || !sock)
		return DROP;
	if (sock->dns || work->packet.to.port == PC_DNS_PORT)
		return pc_udp_question(skb, work, sock);
	to = judge_datagram(work, sock);
	pc_confirm_packet(skb, work, sock, PC_UDP);
	if (work->decision.allowed)
		pc_meter(work, &work->decision, work->packet.len);

	sock->local = work->packet.from;
	if (!pc_passes(work) || !sock->open || !pc_endpoint_equal(to, &sock->announced))
		pc_flow_report_connect(work, sock, IPPROTO_UDP, to, 0);
	if (!pc_passes(work))
		return work->decision.reason == PC_REASON_NO_LISTENER ? DROP_QUIETLY : DROP;
	sock->announced = *to;
	sock->open = true;
	__sync_fetch_and_add(&sock->sent, work->packet.len);
	return PASS;
}

/* Makes a denial that has been reported stick. In audit mode the connection is just let be. */
static __always_inline enum packet_verdict refuse(const struct pc_work *work,
						  struct pc_socket *sock)
{
	sock->decision.inspect = PC_INSPECT_NOTHING;
	sock->decision.metered = false;
	sock->refused = !work->session.audit;
	if (sock->refused && work->session.kind == PC_SESSION_ATTACHED)
		bpf_map_update_elem(&refusals,
				    &(struct pc_id_key){ work->session.id, sock->cookie },
				    &(__u32){ 1 }, BPF_ANY);
	return work->session.audit ? PASS : DROP;
}

__noinline enum packet_verdict pc_refuse_packet(struct pc_work *work, struct pc_socket *sock,
						__u32 proto)
{
	bool sticks;

	if (!work || !sock)
		return DROP;
	/* A SYN-ACK comes from the listener, which one odd caller must not put out of service. */
	sticks = proto == IPPROTO_TCP && sock->open;
	work->name = sock->name;
	pc_flow_report_connect(work, sock, proto, &sock->peer,
			       sticks && !work->session.audit ? PC_EVENT_RESET : 0);
	if (sticks)
		return refuse(work, sock);
	return work->session.audit ? PASS : DROP;
}

static __always_inline enum packet_verdict tcp_syn(struct __sk_buff *skb, struct pc_work *work,
						   struct pc_socket *sock)
{
	if (!sock->syn_sent)
		sock->sent_seq = sock->checked_seq = work->packet.seq;
	sock->syn_sent = true;
	work->decision = sock->decision;
	if (!sock->judged)
		pc_decide(work, false, PC_REASON_NO_RULE, 0);
	else if (!work->decision.allowed)
		return PASS; /* audit mode, and reported */
	pc_confirm_packet(skb, work, sock, PC_TCP);
	return work->decision.allowed ? PASS : pc_refuse_packet(work, sock, IPPROTO_TCP);
}

/* Reads each byte once, in order. A dropped segment comes again, maybe with more behind it. */
static __always_inline enum packet_verdict tcp_inspect(struct __sk_buff *skb, struct pc_work *work,
						       struct pc_socket *sock)
{
	struct pc_packet *packet = &work->packet;
	__s32 seen = (__s32)(sock->checked_seq - packet->seq);
	enum pc_scan outcome = PC_SCAN_HOLD;

	if (seen >= (__s32)packet->len || !packet->len)
		return PASS;
	if (packet->urg) {
		/* The server would take the urgent byte out, and read other text than we did. */
		pc_decide(work, false, PC_REASON_BAD_REQUEST, 0);
		return pc_refuse_packet(work, sock, IPPROTO_TCP);
	}
	if (seen >= 0) {
		work->effort = 0;
		work->scan_at = packet->payload + seen;
		work->scan_end = packet->payload + packet->len;
		outcome = sock->decision.inspect == PC_INSPECT_DNS ?
				  pc_dns_tcp_out(skb, work, sock) :
				  pc_server_name_scan(skb, work, sock);
		sock->checked_seq = packet->seq + work->scan_at - packet->payload;
	}
	if (outcome == PC_SCAN_DENY)
		return refuse(work, sock);
	return outcome == PC_SCAN_PASS || (outcome == PC_SCAN_HOLD && work->session.audit) ? PASS :
											     DROP;
}

static __always_inline __u32 fresh_bytes(const struct pc_socket *sock,
					 const struct pc_packet *packet)
{
	__s32 fresh = (__s32)(packet->seq + packet->len - sock->sent_seq);

	return sock->open && packet->len && fresh > 0 ? fresh : 0;
}

static __always_inline enum packet_verdict tcp_egress(struct __sk_buff *skb, struct pc_work *work,
						      struct pc_socket *sock)
{
	if (work->packet.syn && !work->packet.ack && tcp_syn(skb, work, sock) == DROP)
		return DROP;
	if (sock->decision.inspect && tcp_inspect(skb, work, sock) == DROP)
		return DROP;
	if (fresh_bytes(sock, &work->packet) &&
	    !pc_meter(work, &sock->decision, fresh_bytes(sock, &work->packet)))
		return pc_refuse_packet(work, sock, IPPROTO_TCP);
	return PASS;
}

/*
 * The first packet since a taint. A denied UDP socket is dealt with as if it had just been named.
 */
__noinline enum packet_verdict pc_taint_packet(struct __sk_buff *skb, struct pc_work *work,
					       struct pc_socket *sock)
{
	bool tcp;

	if (!work || !sock)
		return DROP;
	tcp = work->packet.proto == IPPROTO_TCP;
	if (!sock->dns && (sock->decision.allowed || sock->open)) {
		pc_socket_apply_taint(work, sock);
		if (tcp)
			pc_confirm_packet(skb, work, sock, PC_TCP);
		if (tcp && !work->decision.allowed &&
		    pc_refuse_packet(work, sock, IPPROTO_TCP) == DROP)
			return DROP;
		if (!tcp) {
			sock->named_denied |= sock->named_several || !work->decision.allowed;
			sock->decision = work->decision;
		}
	}
	sock->taint = work->session.taint;
	return PASS;
}

/* The first packet since an attach or a reload. A UDP socket's verdict is applied further on. */
__noinline enum packet_verdict pc_revalidate_packet(struct __sk_buff *skb, struct pc_work *work,
						    struct pc_socket *sock)
{
	bool first;

	if (!work || !sock)
		return DROP;
	first = sock->unjudged;
	pc_socket_revalidate(work, sock, work->packet.proto == IPPROTO_TCP ? PC_TCP : PC_UDP);
	if (!sock->peer.port)
		return PASS;
	if (work->packet.proto != IPPROTO_TCP) {
		sock->named_denied |=
			(sock->named_several && !sock->dns) || !work->decision.allowed;
		return PASS;
	}
	if (first) {
		sock->open = sock->judged = true;
		sock->sent_seq = sock->checked_seq = work->packet.seq;
	}
	pc_confirm_packet(skb, work, sock, PC_TCP);
	if (!work->decision.allowed)
		return pc_refuse_packet(work, sock, IPPROTO_TCP);
	work->name = sock->name;
	if (first)
		pc_flow_report_connect(work, sock, IPPROTO_TCP, &sock->peer, 0);
	return PASS;
}

static __always_inline enum packet_verdict slow_path(struct __sk_buff *skb,
						     const struct pc_session *session,
						     struct pc_socket *sock,
						     const struct pc_packet *packet)
{
	struct pc_work *work __work = pc_work_claim(session);

	if (!work)
		return session->audit ? PASS : DROP;
	work->packet = *packet;
	if (packet->has_options) {
		/* A source route sends a packet elsewhere than the socket said. */
		pc_decide(work, false, PC_REASON_IP_OPTIONS, 0);
		return pc_refuse_packet(work, sock, pc_socket_protocol(skb));
	}
	if (pc_socket_predates_policy(&work->session, sock) &&
	    pc_revalidate_packet(skb, work, sock) == DROP)
		return DROP;
	if (pc_socket_predates_taint(&work->session, sock) &&
	    pc_taint_packet(skb, work, sock) == DROP)
		return DROP;
	if (packet->proto == IPPROTO_UDP)
		return pc_udp_egress(skb, work, sock);
	return tcp_egress(skb, work, sock);
}

/* A raw or ping socket was reported when it was made, unless that was before the session. */
__noinline pc_void pc_report_other_protocol(struct __sk_buff *skb, const struct pc_session *session,
					    struct pc_socket *sock, const struct pc_packet *packet)
{
	struct pc_work *work __work = NULL;

	if (!session || !sock || !packet || sock->named_denied)
		return 0;
	work = pc_work_claim(session);
	if (!work)
		return 0;
	sock->peer.addr = packet->to.addr;
	sock->preexisting = true;
	pc_flow_report_protocol(
		work, sock,
		packet->proto | (pc_socket_protocol(skb) == IPPROTO_RAW ? PC_PROTO_RAW : 0));
	return 0;
}

static __always_inline enum packet_verdict judge_packet(struct __sk_buff *skb)
{
	struct pc_session *session = pc_session_attached();
	struct pc_socket *sock = session ? pc_socket_of_packet(skb, session) : NULL;
	__u32 protocol = pc_socket_protocol(skb);
	struct pc_packet packet;
	bool readable = pc_packet_read(skb, &packet);
	__u32 fresh;
	enum packet_verdict verdict = PASS;

	if (readable && packet.rst && !packet.len && !packet.has_options && protocol == IPPROTO_TCP)
		return PASS;
	if (!session)
		return DROP;
	if (sock && sock->exempt)
		return PASS;
	if (sock && protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
		pc_report_other_protocol(skb, session, sock, &packet);
	if (!sock || (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) ||
	    (!readable && !packet.has_options))
		return session->audit ? PASS : DROP;
	if (sock->refused)
		return DROP;
	if (protocol == IPPROTO_UDP || packet.has_options)
		return slow_path(skb, session, sock, &packet);

	if ((packet.syn && !packet.ack) || pc_socket_predates_taint(session, sock) ||
	    pc_socket_predates_policy(session, sock) ||
	    (packet.len && (sock->decision.inspect || sock->decision.metered)))
		verdict = slow_path(skb, session, sock, &packet);
	fresh = fresh_bytes(sock, &packet);
	if (verdict == PASS) {
		sock->sent += fresh;
		sock->sent_seq += fresh;
	}
	return verdict;
}

SEC("cgroup_skb/egress")
int egress(struct __sk_buff *skb)
{
	return (int)pc_index(judge_packet(skb), 4);
}
