// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The tree of names, the trie of prefixes, and the chains of rules that both lead to. */
#include "net/rules.h"

#define CHAIN_MAX (1 << 20)

struct name_walk {
	struct pc_work *work;
	const struct pc_name *name;
	__u32 start, end;
};

/* Takes one byte from the right. At a dot, and at the name's start, it descends by one part. */
static long name_step(__u32 i, struct name_walk *walk)
{
	struct pc_match *match = &walk->work->match;
	__u32 left = walk->end - i;
	bool last = left == walk->start;
	__u8 c = pc_name_at(walk->name, left - 1);
	struct pc_node *node;

	if (!last && c != '.') {
		/* A part that is too long fills the last byte, which is zero in every node. */
		match->key.part[pc_cap(match->part_len++, PC_NAME_PART_MAX)] = c;
		return PC_NEXT;
	}
	match->at_first_part = last;
	node = bpf_map_lookup_elem(&nodes, &match->key);
	if (!node)
		return PC_STOP;
	if (last) {
		match->chain = node->exact;
		match->has_node = true;
		match->is_own_name = node->marks & PC_NODE_OWN_NAME;
		match->search_step = node->step ?: match->search_step;
		match->step_is_kept |= node->step_is_kept;
		return PC_STOP;
	}
	match->chain = node->below;
	match->search_step = node->steps_below ?: match->search_step;
	match->step_is_kept |= node->steps_below_are_kept;
	if ((node->marks & PC_NODE_SEARCH_DOMAIN) && match->cut_count < PC_SEARCH_CUTS)
		match->cuts[pc_index(match->cut_count++, PC_SEARCH_CUTS)] = left - 1;
	match->key.parent = node->id;
	match->has_partials = node->marks & PC_NODE_HAS_PARTIALS;
	match->part_len = 0;
	__builtin_memset(match->key.part, 0, sizeof(match->key.part));
	return PC_NEXT;
}

/*
 * Tries the first part's next longer beginning. The chain of a node includes those of all shorter
 * ones, and so does that of the whole name's node.
 */
static long partial_step(__u32 i, struct name_walk *walk)
{
	struct pc_match *match = &walk->work->match;
	__u8 c = pc_name_at(walk->name, walk->start + i);
	struct pc_node *node;

	if (c == '.')
		return PC_STOP;
	match->key.part[pc_cap(i, PC_NAME_PART_MAX)] = c;
	node = bpf_map_lookup_elem(&nodes, &match->key);
	if (!node)
		return PC_NEXT;
	if (!match->has_node)
		match->chain = node->exact;
	match->search_step = node->step ?: match->search_step;
	match->step_is_kept |= node->step_is_kept;
	return PC_NEXT;
}

__noinline pc_void pc_match_name(struct pc_work *work, const struct pc_name *name, __u32 start,
				 __u32 end)
{
	struct name_walk walk = { work, name, start, end };

	work = walk.work = pc_work_for_maps(work);
	if (!work || !name)
		return 0;
	work->match = (struct pc_match){ .key.session = pc_policy_key(&work->session) };
	if (start < end)
		bpf_loop(end - start + 1, name_step, &walk, 0);
	if (!work->match.at_first_part || !work->match.has_partials)
		return 0;
	work->match.key.parent |= PC_NODE_PARTIAL;
	__builtin_memset(work->match.key.part, 0, sizeof(work->match.key.part));
	bpf_loop(PC_NAME_PART_MAX, partial_step, &walk, 0);
	return 0;
}

struct chain_walk {
	struct pc_work *work;
	__u32 proto, port;
};

static long chain_step(__u32 i, struct chain_walk *walk)
{
	struct pc_found *found = &walk->work->found;
	struct pc_rule *rule = pc_rule_of(walk->work, found->cursor);
	__u32 number = found->cursor;

	if (!rule) {
		found->allow = found->proxy = 0; /* the missing rule might have denied */
		return PC_STOP;
	}
	if (!i)
		found->shape = rule->shape;
	found->cursor = rule->next;
	if ((rule->flags & PC_RULE_EXPIRES) && pc_rule_has_expired(rule, bpf_ktime_get_boot_ns()))
		return pc_stop_if(!found->cursor);
	return pc_stop_if(pc_found_add(found, rule, number, walk->proto, walk->port) ||
			  !found->cursor);
}

__noinline pc_void pc_find_rules(struct pc_work *work, __u32 chain, __u32 proto, __u32 port)
{
	struct chain_walk walk = { work, proto, port };

	if (!work)
		return 0;
	work->found = (struct pc_found){ .cursor = chain };
	if (chain)
		bpf_loop(CHAIN_MAX, chain_step, &walk, 0);
	pc_found_apply_taint(&work->found, work->session.taint);
	return 0;
}

__noinline pc_void pc_find_address_rules(struct pc_work *work, const struct pc_endpoint *to,
					 __u32 proto)
{
	struct pc_prefix_key key = { .bits = PC_PREFIX_FIXED_BITS + 128 };
	__u32 *chain;

	if (!work || !to)
		return 0;
	key.session = pc_policy_key(&work->session);
	key.v4 = pc_addr_is_v4(&to->addr);
	key.addr = to->addr;
	chain = bpf_map_lookup_elem(&prefixes, &key);
	return pc_find_rules(work, chain ? *chain : 0, proto, to->port);
}

__noinline pc_void pc_decide_found(struct pc_work *work, bool by_name)
{
	struct pc_rule *rule;
	__u32 number;

	if (!work)
		return 0;
	number = pc_found_allowing(&work->found);
	rule = number ? pc_rule_of(work, number) : NULL;
	if (!rule && work->found.narrowed) {
		pc_decide(work, false, pc_taint_reason(&work->session), 0);
		return 0;
	}
	if (!rule) {
		pc_decide(work, false, work->found.deny ? PC_REASON_RULE : PC_REASON_NO_RULE,
			  work->found.deny);
		return 0;
	}
	if (pc_rule_is_spent(rule)) {
		pc_decide(work, false, PC_REASON_MAX_UPLOAD, number);
		return 0;
	}
	pc_decide_allowed(work, number);
	work->decision.kept = work->found.kept;
	work->decision.needs = work->found.expires ? PC_NEEDS_REJUDGING : 0;
	work->decision.metered = rule->flags & PC_RULE_METERED;
	if (rule->action == PC_PROXY)
		work->decision.inspect = PC_INSPECT_PROXY;
	else if (by_name && !(rule->flags & PC_RULE_UNCHECKED))
		work->decision.inspect = PC_INSPECT_SERVER_NAME;
	else if (rule->flags & PC_RULE_WATCHED)
		work->decision.inspect = PC_INSPECT_WATCH;
	/* What will be asked of a proxy is not known yet. */
	if (rule->action == PC_PROXY && (rule->flags & PC_RULE_WATCHED))
		work->decision.needs |= PC_NEEDS_GATEWAY;
	return 0;
}

__noinline bool pc_meter(struct pc_work *work, const struct pc_decision *decision, __u32 bytes)
{
	struct pc_rule *rule;

	if (!work || !decision)
		return false;
	if (!decision->metered)
		return true;
	/* The refused bytes stay on the meter, so the rule is spent for smaller sends too. */
	rule = pc_rule_of(work, decision->rule);
	if (rule && __sync_fetch_and_add(&rule->uploaded, bytes) + bytes <= rule->max_upload)
		return true;
	pc_decide(work, false, PC_REASON_MAX_UPLOAD, decision->rule);
	return false;
}

static __always_inline bool host_is(__u64 owner, const struct pc_addr *addr, __u32 flag)
{
	struct pc_host_key key = { owner, *addr };
	__u32 *flags = bpf_map_lookup_elem(&hosts, &key);

	return flags && (*flags & flag);
}

__noinline bool pc_addr_is_local(const struct pc_session *session, const struct pc_addr *addr)
{
	return session && addr &&
	       (pc_addr_is_loopback(addr) || host_is(session->id, addr, PC_HOST_LOCAL));
}

__noinline bool pc_addr_is_resolver(const struct pc_session *session, const struct pc_addr *addr)
{
	return session && addr &&
	       (host_is(pc_policy_key(session), addr, PC_HOST_RESOLVER) ||
		pc_member_has(session, PC_MEMBER_RESOLVER, addr, 0));
}

__noinline bool pc_addr_is_own(const struct pc_session *session, const struct pc_addr *addr)
{
	return session && addr &&
	       (pc_addr_is_local(session, addr) ||
		pc_member_has(session, PC_MEMBER_ADDRESS, addr, 0));
}
