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
	bool is_read; /* the kernel checks the names that are asked for on such a connection */
};

/* With no protocol and no port, the question is whether the name may be looked up. */
struct pc_explanation pc_policy_explain(const struct pc_policy *policy,
					const struct pc_target *target);

/* The same for what a client asks a proxy or a server for. */
struct pc_explanation pc_policy_explain_request(const struct pc_policy *policy,
						const struct pc_target *target);

/* Appends a name for each rule about localhost. All of them lead to 127.0.0.1 and ::1. */
void pc_policy_localhost_names(const struct pc_policy *policy, pc_strings *names);

/* The verdict on an address that @names have led to. The name in @target is not used. */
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
