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
	bool narrowed;	/* it is allowed, but not to a tainted session */
	bool localhost; /* they are rules for that name, or for one below it */
	bool steered;
	bool expires; /* one of them will */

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
	found->localhost = rule->flags & PC_RULE_LOCALHOST;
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
	found->steered |= rule->action == PC_STEER;
	found->expires |= !!(rule->flags & PC_RULE_EXPIRES);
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
	PC_RANK_SPECIAL, /* it is allowed, but cannot allow such an address */
	PC_RANK_DENIED,
	PC_RANK_SPENT,
	PC_RANK_METERED, /* a connection can come under a meter later, but never leaves one */
	PC_RANK_ALLOWED,
	PC_RANK_PROXY,
	PC_RANK_BARRED, /* denied, on a special address: no server name is read there */
};

/* What the names that led to one address come to. */
struct pc_leads {
	struct pc_found best;
	enum pc_rank rank; /* of `best` */
	bool has_denied;
	bool has_steered, has_unsteered; /* the second counts only allowed names */
};

/* @allow is the rule of that number in @found, if there is one. */
static inline enum pc_rank pc_rank_of(const struct pc_found *found, const struct pc_rule *allow,
				      const struct pc_addr *addr, bool expired)
{
	bool special = pc_addr_is_special(addr);

	if (found->deny)
		return special ? PC_RANK_BARRED : PC_RANK_DENIED;
	if (!allow && !found->proxy)
		return found->narrowed ? PC_RANK_NARROWED : PC_RANK_NAMED;
	if (special && !(found->localhost && pc_addr_is_localhost(addr)))
		return PC_RANK_SPECIAL;
	if (found->proxy || !allow) /* a proxy's clients seldom look it up twice */
		return PC_RANK_PROXY;
	if (expired)
		return PC_RANK_EXPIRED;
	if (pc_rule_is_spent(allow))
		return PC_RANK_SPENT;
	return allow->flags & PC_RULE_METERED ? PC_RANK_METERED : PC_RANK_ALLOWED;
}

/* Takes one more name, and returns whether it is now the best. */
static inline bool pc_leads_add(struct pc_leads *leads, const struct pc_found *found,
				enum pc_rank rank, bool is_newer)
{
	leads->has_denied |= rank == PC_RANK_DENIED;
	leads->has_steered |= found->steered;
	leads->has_unsteered |= !found->steered && rank >= PC_RANK_METERED;
	if (rank < leads->rank || (rank == leads->rank && !is_newer))
		return false;
	leads->best = *found;
	leads->rank = rank;
	return true;
}

/*
 * Whether the rules of the best name decide, and not the address's own. Deny rules come first, then
 * proxies, then allow rules, and within each the address before the name. But where a denied name
 * shares the address, only an allowed name's rule can tell the two apart, by the server name.
 */
static inline bool pc_name_decides(const struct pc_leads *leads, const struct pc_found *by_address)
{
	if (by_address->deny)
		return false;
	if (leads->best.deny)
		return true;
	return leads->rank >= PC_RANK_SPENT && !by_address->proxy &&
	       (leads->rank == PC_RANK_PROXY || !by_address->allow || leads->has_denied);
}

/* What `loopback` comes to for an address of the session's own that no rule covers. */
static inline enum pc_loopback pc_loopback_under(enum pc_loopback loopback, enum pc_taint taint)
{
	return loopback == PC_LOOPBACK_ALLOW && taint >= PC_TAINT_NARROW ? PC_LOOPBACK_OWN :
									   loopback;
}
