/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a policy says of a destination, worked out from the rules alone. */
#pragma once

#include "policy/policy.h"

/* A name or an address, a port and a protocol. */
struct pc_target {
	const char *name; /* NULL for an address */
	struct pc_addr addr;
	unsigned int proto, port;
	bool tainted; /* whether the session that asks is */
};

struct pc_explanation {
	bool allowed;
	const struct pc_policy_rule *rule; /* NULL if none decided */
	const char *why;		   /* in place of a rule */
};

/* With no protocol and no port, the question is whether the name may be looked up. */
struct pc_explanation pc_policy_explain(const struct pc_policy *policy,
					const struct pc_target *target);

/* The same for an address that @names have led to. The name in @target is not used. */
struct pc_explanation pc_policy_explain_led(const struct pc_policy *policy,
					    const struct pc_target *target,
					    const char *const *names, size_t count);

/* What `loopback` says of an address in the session's own namespace that no rule covers. */
struct pc_explanation pc_policy_explain_local(const struct pc_policy *policy, bool own_listener,
					      bool tainted);

/* The rule that lets @name be looked up, or the one that forbids it. */
struct pc_explanation pc_policy_explain_lookup(const struct pc_policy *policy, const char *name);

/* What a tainted session keeps may lie behind a proxy, so the proxies stay if anything does. */
bool pc_policy_keeps_proxies(const struct pc_policy *policy);
