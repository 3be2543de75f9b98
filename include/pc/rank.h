/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Which rule decides. The BPF programs, `policy explain` and `policy test` all compile this file.
 * They differ only in how they find the rules for a name or an address.
 */
#pragma once

#include "pc/tables.h"

/* Of the rules for one name or address, the number of the first with each action, or 0. */
struct pc_found {
	__u32 allow, deny, proxy;
	bool kept;
	bool narrowed; /* it is allowed, but not to a tainted session */

	/* For the kernel's walk along a chain. */
	__u32 shape;
	__u32 cursor;
};

/*
 * Takes the next rule, the most specific first, and returns whether that settles it. With @proto 0
 * the question is whether the name may be resolved: any allow rule counts, and only a deny rule for
 * every port does.
 */
static inline bool pc_found_add(struct pc_found *found, const struct pc_rule *rule, __u32 number,
				__u32 proto, __u32 port)
{
	if (proto ? !pc_rule_covers(rule, proto, port) :
		    rule->action == PC_DENY && !pc_rule_covers_all(rule))
		return false;
	if (rule->action == PC_DENY) {
		found->deny = number;
		found->allow = found->proxy = 0;
		return true;
	}
	if (rule->action == PC_PROXY && !found->proxy)
		found->proxy = number;
	if (rule->action == PC_ALLOW && !found->allow)
		found->allow = number;
	found->kept |= rule->action == PC_KEEP;
	return false;
}

/* Whether a taint takes away something that the session was allowed. */
static inline bool pc_taint_takes(enum pc_taint taint, bool kept)
{
	return taint == PC_TAINT_CUT || (taint && !kept);
}

/* Call after the last rule. */
static inline void pc_found_apply_taint(struct pc_found *found, enum pc_taint taint)
{
	found->narrowed = (found->allow || found->proxy) && pc_taint_takes(taint, found->kept);
	if (found->narrowed && taint >= PC_TAINT_NARROW)
		found->allow = found->proxy = 0;
}

/* A proxy stays one where an allow rule covers it too, or it would open all that is behind it. */
static inline __u32 pc_found_allowing(const struct pc_found *found)
{
	return found->proxy ?: found->allow;
}

static inline bool pc_rule_is_spent(const struct pc_rule *rule)
{
	return (rule->flags & PC_RULE_METERED) && rule->uploaded >= rule->max_upload;
}

/* Of the names that led to one address, the highest rank counts, and the newest among equals. */
enum pc_rank {
	PC_RANK_NONE,
	PC_RANK_NAMED,
	PC_RANK_NARROWED,
	PC_RANK_EXPIRED,
	PC_RANK_DENIED,
	PC_RANK_SPENT,
	PC_RANK_METERED, /* a connection can come under a meter later, but never leaves one */
	PC_RANK_ALLOWED,
	PC_RANK_PROXY,
};

/* @allow is the rule of that number in @found, if there is one. */
static inline enum pc_rank pc_rank_of(const struct pc_found *found, const struct pc_rule *allow,
				      bool expired)
{
	if (found->deny)
		return PC_RANK_DENIED;
	if (found->proxy) /* whose clients seldom look it up twice */
		return PC_RANK_PROXY;
	if (!allow)
		return found->narrowed ? PC_RANK_NARROWED : PC_RANK_NAMED;
	if (expired)
		return PC_RANK_EXPIRED;
	if (pc_rule_is_spent(allow))
		return PC_RANK_SPENT;
	return allow->flags & PC_RULE_METERED ? PC_RANK_METERED : PC_RANK_ALLOWED;
}

/*
 * Whether the rules of a name with @rank decide on @addr, and not the address's own. Deny rules
 * come first, then proxies, then allow rules, and within each the address before the name.
 */
static inline bool pc_name_decides(enum pc_rank rank, const struct pc_found *by_address,
				   const struct pc_addr *addr)
{
	if (by_address->deny)
		return false;
	if (rank == PC_RANK_DENIED)
		return true;
	return rank >= PC_RANK_SPENT && !pc_addr_is_special(addr) && !by_address->proxy &&
	       (rank == PC_RANK_PROXY || !by_address->allow);
}

/* What `loopback` comes to for an address of the session's own that no rule covers. */
static inline enum pc_loopback pc_loopback_under(enum pc_loopback loopback, enum pc_taint taint)
{
	return loopback == PC_LOOPBACK_ALLOW && taint >= PC_TAINT_NARROW ? PC_LOOPBACK_OWN :
									   loopback;
}
