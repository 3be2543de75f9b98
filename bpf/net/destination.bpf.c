// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The verdict on an address and port. In order:
 *
 *   1. Port 53 reaches the resolvers and nothing else.
 *   2. A deny rule for the address denies.
 *   3. A deny rule for a name that led to the address denies, unless another such name is allowed.
 *   4. A proxy rule, then an allow rule for the address, then one for such a name, allows.
 *   5. A port that one of the session's containers has published is allowed.
 *   6. An address of the session's own network namespace follows `loopback`.
 *   7. The address of one of its containers is allowed.
 *
 * To a tainted session, the rules in 4 count only as far as it keeps them, and 6 is `own` at most.
 * If the address is inspected, or a name that led to it is, TCP goes to the gateway, and UDP
 * nowhere.
 */
#include "net/destination.h"

struct grant_walk {
	struct pc_work *work;
	const struct pc_addr *addr;
	__u64 now;
	__u32 proto, port;
};

static __always_inline struct pc_grant_key grant_key(const struct grant_walk *walk, __u32 slot)
{
	return (struct pc_grant_key){ walk->work->session.id, *walk->addr, slot };
}

static __always_inline bool are_alike(const struct pc_grant *a, const struct pc_grant *b,
				      __u32 slot)
{
	return slot < PC_GRANT_OWN_SLOTS ? pc_name_equal(&a->name, &b->name) : a->shape == b->shape;
}

/*
 * It is small, since learning from an answer over TCP takes nearly all of the stack that 6.1
 * allows.
 */
struct learn_walk {
	struct pc_work *work;
	const struct pc_addr *addr;
};

/* Takes the first slot that is free, expired or of its like; else the last one. */
static long learn_step(__u32 slot, struct learn_walk *walk)
{
	struct pc_grant_key key = { walk->work->session.id, *walk->addr, slot };
	struct pc_grant *grant = &walk->work->grant;
	struct pc_grant *old = bpf_map_lookup_elem(&grants, &key);
	bool alike;

	walk->work->effort += PC_EFFORT_LOOKUP;
	if (!old)
		return pc_stop_if(
			pc_learn_anew(walk->work, &grants, &key, &grant_queue, PC_QUEUE_GRANTS));
	alike = are_alike(old, grant, slot);
	if (!alike && old->expires > grant->learned && slot < PC_GRANT_SLOTS - 1)
		return PC_NEXT;
	if (alike && old->expires > grant->expires)
		grant->expires = old->expires;
	if (alike && slot < PC_GRANT_OWN_SLOTS) {
		old->learned = grant->learned;
		old->expires = grant->expires;
	} else {
		bpf_map_update_elem(&grants, &key, grant, BPF_ANY);
	}
	return PC_STOP;
}

__noinline pc_void pc_learn(struct pc_work *work, const struct pc_addr *addr)
{
	struct learn_walk walk = { work, addr };
	__u64 expires;

	work = walk.work = pc_work_for_maps(work);
	if (!work || !addr)
		return 0;
	expires = work->grant.expires;
	work->queuing.grant.queued = work->grant.learned;
	bpf_probe_read_kernel(&work->queuing.grant.addr, sizeof(*addr), addr);
	bpf_loop(PC_GRANT_SLOTS, learn_step, &walk, 0);
	work->grant.expires = expires;
	return 0;
}

static __always_inline long recall(void *map, __u32 slot, struct grant_walk *walk)
{
	struct pc_grant_key key = grant_key(walk, slot);
	struct pc_grant *grant = bpf_map_lookup_elem(map, &key);
	struct pc_work *work = walk->work;
	enum pc_rank rank;

	if (!grant)
		return PC_STOP;
	work->grant = *grant;
	pc_find_name_rules(work, &work->grant.name, walk->proto, walk->port);
	rank = pc_rank_of(&work->found, pc_rule_of(work, work->found.allow), walk->addr,
			  work->grant.expires <= walk->now);
	if (pc_leads_add(&work->leads, &work->found, rank, work->grant.learned > work->newest)) {
		work->newest = work->grant.learned;
		work->name = work->grant.name;
	}
	return PC_NEXT;
}

static long learned_step(__u32 slot, struct grant_walk *walk)
{
	return recall(&grants, slot, walk);
}

static long static_step(__u32 slot, struct grant_walk *walk)
{
	return recall(&static_grants, slot, walk);
}

/* Another session's programs may have steered the connection there, and hidden where it goes. */
__noinline bool pc_port_is_gateways(const struct pc_session *session, __u32 port)
{
	return session && bpf_map_lookup_elem(&gateway_ports,
					      &(struct pc_gateway_port){ session->netns, port });
}

static __always_inline void decide_loopback(struct pc_work *work, const struct pc_endpoint *to,
					    __u32 proto)
{
	enum pc_loopback loopback = pc_loopback_under(work->session.loopback, work->session.taint);

	if (loopback != PC_LOOPBACK_OWN && proto == PC_TCP && pc_addr_is_localhost(&to->addr) &&
	    pc_port_is_gateways(&work->session, to->port))
		loopback = PC_LOOPBACK_OWN;
	if (loopback == PC_LOOPBACK_ALLOW)
		pc_decide(work, true, PC_REASON_LOOPBACK_ALLOW, 0);
	else if (loopback != PC_LOOPBACK_DENY)
		pc_decide(work, true, PC_REASON_LOOPBACK_OWN, 0);
	else
		pc_deny_local(work, PC_REASON_LOOPBACK_DENY);
}

__noinline bool pc_port_is_published(const struct pc_session *session, const struct pc_endpoint *to,
				     __u32 proto)
{
	__u64 role = proto == PC_TCP ? PC_MEMBER_TCP_PORT : PC_MEMBER_UDP_PORT;

	return session && to &&
	       (pc_member_has(session, role, NULL, to->port) ||
		pc_member_has(session, role, &to->addr, to->port));
}

static __always_inline void decide_with_no_rule(struct pc_work *work, const struct pc_endpoint *to,
						__u32 proto)
{
	if (pc_addr_is_local(&work->session, &to->addr) &&
	    !pc_port_is_published(&work->session, to, proto))
		decide_loopback(work, to, proto);
	else if (pc_addr_is_own(&work->session, &to->addr))
		pc_decide(work, true, PC_REASON_CONTAINER, 0);
	else if (work->leads.rank == PC_RANK_SPECIAL)
		work->decision.reason = PC_REASON_SPECIAL_ADDRESS;
	else if (work->leads.rank == PC_RANK_EXPIRED)
		work->decision.reason = PC_REASON_EXPIRED;
	else if (work->leads.rank == PC_RANK_NARROWED)
		work->decision.reason = pc_taint_reason(&work->session);
}

__noinline pc_void pc_judge_destination_at(struct pc_work *work, const struct pc_endpoint *to,
					   __u32 proto, __u64 now)
{
	struct grant_walk walk = { .work = work, .now = now, .proto = proto };
	bool by_name;

	if (!work || !to)
		return 0;
	pc_name_clear(&work->name);
	if (to->port == PC_DNS_PORT) {
		bool resolver = pc_addr_is_resolver(&work->session, &to->addr);

		pc_decide(work, resolver, resolver ? PC_REASON_RESOLVER : PC_REASON_NOT_RESOLVER,
			  0);
		work->decision.inspect = PC_INSPECT_DNS;
		return 0;
	}

	walk.addr = &to->addr;
	walk.port = to->port;
	work->leads = (struct pc_leads){ 0 };
	bpf_loop(PC_GRANT_SLOTS, static_step, &walk, 0);
	bpf_loop(PC_GRANT_SLOTS, learned_step, &walk, 0);

	pc_find_address_rules(work, to, proto);
	work->leads.has_steered |= work->found.steered;
	work->leads.has_unsteered &= !work->found.steered;
	by_name = pc_name_decides(&work->leads, &work->found);
	if (by_name)
		work->found = work->leads.best;
	pc_decide_found(work, by_name && !pc_addr_is_localhost(&to->addr));
	if (!work->decision.rule)
		decide_with_no_rule(work, to, proto);

	if (!work->leads.has_steered || work->decision.reason == PC_REASON_LOOPBACK_OWN)
		return 0;
	if (proto == PC_UDP && work->decision.allowed)
		pc_decide(work, false, PC_REASON_NOT_STEERED, work->decision.rule);
	if (proto == PC_TCP)
		work->decision.needs |= PC_NEEDS_GATEWAY;
	return 0;
}

__noinline pc_void pc_judge_datagram(struct pc_work *work, const struct pc_socket *sock,
				     const struct pc_endpoint *to)
{
	struct pc_caller_key key = { 0 };
	__u64 *heard;

	if (!work || !sock || !to)
		return 0;
	pc_judge_destination(work, to, PC_UDP);
	if (work->decision.rule || work->decision.inspect == PC_INSPECT_DNS ||
	    work->session.taint == PC_TAINT_CUT)
		return 0;
	key.session = work->session.id;
	key.socket = sock->cookie;
	key.from = *to;
	heard = bpf_map_lookup_elem(&callers, &key);
	if (heard && bpf_ktime_get_boot_ns() - *heard < PC_CALLER_NS)
		pc_decide(work, true, PC_REASON_INBOUND, 0);
	return 0;
}
