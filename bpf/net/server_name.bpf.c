// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * One address can serve many sites, so where a name granted the address, the name in the TLS hello
 * or in each HTTP request has to be allowed too. On a connection to a proxy, the target of each
 * request is judged as a connect would be, and a tunnel is then read like a direct connection.
 *
 * The segment that completes an unlisted name is dropped, so the server never has the whole of it.
 */
#include "net/server_name.h"
#include "net/dns.h"
#include "parse/client.h"

struct scan {
	struct __sk_buff *skb;
	struct pc_work *work;
	struct pc_socket *sock;
};

static __always_inline __u32 port_in_use(const struct pc_socket *sock)
{
	return sock->target_port ?: sock->peer.port;
}

/* Judges work->name, which may be an IP literal, as a destination for TCP. */
__noinline pc_void pc_judge_requested_name(struct pc_work *work, __u32 port)
{
	struct pc_endpoint to = { .port = port };
	bool literal;

	work = pc_work_for_maps(work);
	if (!work)
		return 0;
	literal = pc_literal_parse(&work->literal, &work->name);
	if (literal) {
		to.addr = work->literal.addr;
		pc_addr_resolve_unspecified(&to.addr);
		pc_find_address_rules(work, &to, PC_TCP);
	} else {
		pc_find_requested_rules(work, port);
	}
	if (work->found.proxy) /* a tunnel to a proxy would not be read as one */
		work->found.proxy = work->found.allow = 0;
	if (port == PC_DNS_PORT)
		pc_decide(work, false, PC_REASON_NOT_RESOLVER, 0);
	else
		pc_decide_found(work, !literal);
	return 0;
}

/* Returns 0 unless @name is the first parts of @full; then 1 for one part, and 2 for more. */
__noinline int pc_name_begins(const struct pc_name *name, const struct pc_name *full)
{
	__u32 differs = 0, dots = 0;

	if (!name || !full || name->len >= full->len || pc_name_at(full, name->len) != '.')
		return 0;
	for (__u32 i = 0; i < PC_NAME_MAX && i < name->len; i++) {
		differs |= name->bytes[i] ^ full->bytes[i];
		dots |= ((name->bytes[i] ^ '.') - 1U) >> 31; /* with no branch for the verifier */
	}
	return differs ? 0 : (int)dots + 1;
}

/*
 * A client that has found db.example.com by searching for `db` calls the server `db`. If work->name
 * has no rule and is short for @led in that way, it becomes @led. Where a wildcard covers a whole
 * search domain, any other site's name could be put before that, so there it has to be one part.
 */
__noinline pc_void pc_complete_name(struct pc_work *work, const struct pc_name *led)
{
	int parts = work && led ? pc_name_begins(&work->name, led) : 0;
	bool was_searched = false;

	if (!work || !led || !parts)
		return 0;
	pc_match_name(work, led, 0, led->len);
	for (int i = 0; i < PC_SEARCH_CUTS; i++)
		was_searched |= i < work->match.cut_count && work->match.cuts[i] == work->name.len;
	pc_match_name(work, &work->name, 0, work->name.len);
	if (!was_searched || work->match.chain)
		return 0;
	if (parts > 1 && !work->match.search_step) {
		pc_match_name(work, led, work->name.len, led->len);
		if (work->match.chain)
			return 0;
	}
	work->name = *led;
	return 0;
}

static __always_inline void report(struct pc_work *work, struct pc_socket *sock, __u32 type)
{
	pc_event_begin_net(work, type, sock, IPPROTO_TCP);
	if (sock->target_port) {
		work->event.flags |= PC_EVENT_PROXIED;
		work->event.net.target_port = sock->target_port;
	}
	if (!pc_passes(work))
		work->event.flags |= PC_EVENT_RESET;
	pc_event_submit(work);
}

/*
 * Puts the connection under the rule of the name just asked for. Only a new target for a proxy
 * takes it off a meter: a server gets the bytes whatever name they bear.
 */
static __always_inline bool follow_rule(struct pc_work *work, struct pc_socket *sock, bool proxied)
{
	struct pc_decision next = work->decision;

	if (sock->decision.metered && next.rule != sock->decision.rule) {
		if (!next.metered && !(proxied && sock->stream.proxy))
			return true;
		/* What came before in this segment was for the old one. */
		if (!pc_meter(work, &sock->decision, work->scan_at - work->packet.payload)) {
			report(work, sock, PC_EVENT_CONNECT);
			return false;
		}
	}
	sock->decision.rule = next.rule;
	sock->decision.metered = next.metered;
	return true;
}

/* A name is reported when it is denied or differs from the one before, not for every request. */
static __always_inline bool on_name(struct pc_work *work, struct pc_socket *sock, bool target)
{
	struct pc_stream *stream = &sock->stream;
	bool proxied = target && (stream->proxy || stream->http.connect);
	bool news;

	work->name = stream->name;
	pc_effort_add_verdict(work, &work->name);
	if (!proxied && !sock->target_port)
		pc_complete_name(work, &sock->name);
	news = !sock->name_seen || !pc_name_equal(&work->name, &sock->name);
	if (proxied) {
		news |= sock->target_port != stream->port;
		sock->target_port = stream->port;
	}
	pc_judge_requested_name(work, port_in_use(sock));
	pc_require_steering(work, sock);
	sock->decision.kept &= work->decision.kept;
	sock->decision.needs |= work->decision.needs & PC_NEEDS_REJUDGING;
	if (news || !work->decision.allowed)
		report(work, sock, proxied ? PC_EVENT_CONNECT : PC_EVENT_SERVER_NAME);

	/* A proxy goes by the target, so a Host header beside it must not move the meter. */
	if (stream->proxy && !target)
		return pc_passes(work);
	sock->name = work->name;
	sock->name_seen = true;
	sock->names_off = work->decision.inspect != PC_INSPECT_SERVER_NAME;
	return work->decision.allowed ? follow_rule(work, sock, proxied) : work->session.audit;
}

/* Other protocols pass on a port that the rule names, and once the server has agreed to upgrade. */
static __always_inline bool other_protocol_passes(struct pc_work *work, struct pc_socket *sock)
{
	struct pc_rule *rule = pc_rule_of(work, sock->decision.rule);

	if (sock->stream.proxy || sock->stream.wants_tunnel)
		return false;
	if (sock->stream.had_request)
		return sock->switched;
	return rule && !(rule->flags & PC_RULE_WEB_PORTS);
}

static __always_inline bool deny(struct pc_work *work, struct pc_socket *sock, __u8 reason)
{
	pc_decide(work, false, reason, sock->decision.rule);
	work->name = sock->name;
	if (!sock->name_seen)
		work->name.len = 0; /* that is the name that led here, not one that was asked for */
	report(work, sock, PC_EVENT_SERVER_NAME);
	return false;
}

/* Where no name needs a rule, that of an inspected host still must not get around the gateway. */
__noinline bool pc_server_name_watch(struct pc_work *work, struct pc_socket *sock, __u32 result)
{
	work = pc_work_for_maps(work);
	if (!work || !sock)
		return false;
	if (result != PC_STREAM_NAME && result != PC_STREAM_TARGET) {
		sock->stream.kind = PC_STREAM_DONE;
		return true;
	}
	work->name = sock->stream.name;
	pc_effort_add_verdict(work, &work->name);
	pc_find_name_rules(work, &work->name, PC_TCP,
			   result == PC_STREAM_TARGET ? sock->stream.port : sock->peer.port);
	if (!work->found.steered)
		return true;
	pc_decide(work, false, PC_REASON_NOT_STEERED, sock->decision.rule);
	report(work, sock, PC_EVENT_SERVER_NAME);
	return false;
}

/* Returns whether reading goes on. */
__noinline bool pc_server_name_act(struct pc_work *work, struct pc_socket *sock, __u32 result)
{
	if (!work || !sock)
		return false;
	switch (result) {
	case PC_STREAM_NAME:
	case PC_STREAM_TARGET:
		return on_name(work, sock, result == PC_STREAM_TARGET);
	case PC_STREAM_OTHER:
		sock->stream.kind = PC_STREAM_DONE;
		return other_protocol_passes(work, sock) || deny(work, sock, PC_REASON_NOT_WEB);
	case PC_STREAM_NO_NAME:
		return deny(work, sock, PC_REASON_NO_SERVER_NAME);
	default:
		return deny(work, sock, PC_REASON_BAD_REQUEST);
	}
}

static long scan_step(__u32 i, struct scan *scan)
{
	struct pc_stream *stream = &scan->sock->stream;
	struct pc_work *work = scan->work;
	int result = PC_STREAM_BAD;
	__u8 byte;

	work->scan_at += pc_client_skip(stream, work->scan_end - work->scan_at);
	if (work->scan_at >= work->scan_end)
		return PC_STOP;
	if (pc_effort_is_spent(work)) {
		work->scan_outcome = PC_SCAN_PAUSE;
		return PC_STOP;
	}
	work->effort += PC_EFFORT_STREAM_BYTE;
	if (!bpf_skb_load_bytes(scan->skb, work->scan_at++, &byte, 1))
		result = pc_client_feed(stream, byte);
	if (result == PC_STREAM_MORE)
		return PC_NEXT;
	work->scan_saw_name |= result == PC_STREAM_NAME || result == PC_STREAM_TARGET;
	if (scan->sock->decision.inspect == PC_INSPECT_WATCH ?
		    pc_server_name_watch(work, scan->sock, result) :
		    pc_server_name_act(work, scan->sock, result))
		return PC_NEXT;
	work->scan_outcome = PC_SCAN_DENY;
	return PC_STOP;
}

static __always_inline void enter_tunnel(struct pc_socket *sock)
{
	sock->tunnel = sock->name_seen = false;
	sock->stream.proxy = sock->stream.wants_tunnel = sock->stream.wants_switch = false;
	sock->stream.kind = sock->names_off ? PC_STREAM_DONE : PC_STREAM_UNDECIDED;
}

__noinline enum pc_scan pc_server_name_scan(struct __sk_buff *skb, struct pc_work *work,
					    struct pc_socket *sock)
{
	struct scan scan = { skb, work, sock };

	if (!work || !sock)
		return PC_SCAN_HOLD;
	if (sock->tunnel)
		enter_tunnel(sock);
	work->scan_outcome = PC_SCAN_PASS;
	work->scan_saw_name = false;
	bpf_loop(work->packet.len, scan_step, &scan, 0);

	/*
	 * A name in pages that the sender can still change proves nothing, and nor does what was
	 * read of them before a pause. A request that shares its segment with a body is let be,
	 * since clients do upload files with sendfile.
	 */
	if ((work->scan_outcome == PC_SCAN_PASS ? work->scan_saw_name :
						  work->scan_outcome == PC_SCAN_PAUSE) &&
	    !sock->stream.had_body && pc_segment_is_zero_copy(skb)) {
		deny(work, sock, PC_REASON_ZERO_COPY);
		return PC_SCAN_DENY;
	}
	if (sock->stream.kind == PC_STREAM_DONE)
		sock->decision.inspect = PC_INSPECT_NOTHING;
	return work->scan_outcome;
}
