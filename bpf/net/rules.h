/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Asking the policy about names and addresses. */
#pragma once

#include "core/event.h"

/* Looks up the part of @name from @start to @end. The result is in work->match. */
pc_void pc_match_name(struct pc_work *work, const struct pc_name *name, __u32 start, __u32 end);

/* Gives the rules of @chain to pc_found_add, in work->found. */
pc_void pc_find_rules(struct pc_work *work, __u32 chain, __u32 proto, __u32 port);

/* Finds the address rules that cover @to, in work->found. */
pc_void pc_find_address_rules(struct pc_work *work, const struct pc_endpoint *to, __u32 proto);

/* Turns work->found into work->decision. @by_name says that the rules are for a name. */
pc_void pc_decide_found(struct pc_work *work, bool by_name);

/* Charges @bytes to the rule of @decision. Past max_upload it denies in work->decision. */
bool pc_meter(struct pc_work *work, const struct pc_decision *decision, __u32 bytes);

static __always_inline __u8 pc_taint_reason(const struct pc_session *session)
{
	return session->taint == PC_TAINT_CUT ? PC_REASON_CUT_OFF : PC_REASON_TAINTED;
}

/* Under a taint in audit mode, the reason says that it would have been denied. */
static __always_inline void pc_decide_allowed(struct pc_work *work, __u32 rule)
{
	pc_decide(work, true, work->found.narrowed ? PC_REASON_TAINTED : PC_REASON_RULE, rule);
}

static __always_inline struct pc_rule *pc_rule_of(const struct pc_work *work, __u32 number)
{
	struct pc_rule_key key = { pc_policy_key(&work->session), number };

	return bpf_map_lookup_elem(&rules, &key);
}

static __always_inline void pc_find_name_rules(struct pc_work *work, const struct pc_name *name,
					       __u32 proto, __u32 port)
{
	pc_match_name(work, name, 0, name->len);
	pc_find_rules(work, work->match.chain, proto, port);
}

/* Whether @addr is of the session's first network namespace, and whether it is a resolver. */
bool pc_addr_is_local(const struct pc_session *session, const struct pc_addr *addr);
bool pc_addr_is_resolver(const struct pc_session *session, const struct pc_addr *addr);

/* Whether it is local, or that of one of its containers. */
bool pc_addr_is_own(const struct pc_session *session, const struct pc_addr *addr);
