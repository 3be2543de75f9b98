// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* This shares no code with the kernel's tables, and a property test holds the two together. */
#include "policy/explain.h"

#include <string.h>

static unsigned int specificity(const struct pc_policy_rule *rule)
{
	if (!rule->name)
		return rule->bits;
	return rule->wildcard ? strlen(rule->name) : PC_NAME_MAX + 1;
}

/* With no protocol, the question is whether a name may be looked up. */
static bool applies(const struct pc_policy_rule *rule, const struct pc_target *target)
{
	if (target->name ? !pc_rule_matches_name(rule, target->name) :
			   !pc_rule_matches_addr(rule, &target->addr))
		return false;
	if (!target->proto)
		return rule->list != PC_LIST_DENY || pc_rule_matches_every_port(rule);
	return pc_rule_matches_port(rule, target->proto, target->port);
}

/* The most specific rule of a list that applies; of equals, the first. */
static const struct pc_policy_rule *best_of(const struct pc_policy *policy, enum pc_list list,
					    const struct pc_target *target)
{
	const struct pc_policy_rule *best = NULL;

	pc_vec_each(rule, &policy->rules)
		if (rule->list == list && applies(rule, target) &&
		    (!best || specificity(rule) > specificity(best)))
			best = rule;
	return best;
}

static struct pc_explanation by_rules(const struct pc_policy *policy,
				      const struct pc_target *target)
{
	const struct pc_policy_rule *rule = best_of(policy, PC_LIST_DENY, target);

	if (rule)
		return (struct pc_explanation){ false, rule };
	rule = best_of(policy, PC_LIST_PROXIES, target) ?: best_of(policy, PC_LIST_ALLOW, target);
	return (struct pc_explanation){ rule != NULL, rule, rule ? NULL : "no rule allows it" };
}

static struct pc_explanation for_dns(const struct pc_policy *policy, const struct pc_target *target)
{
	if (!policy->resolvers.len)
		return (struct pc_explanation){
			.why = "port 53 reaches only the resolvers in resolv.conf, for allowed names"
		};
	pc_vec_each(resolver, &policy->resolvers)
		if (!target->name && pc_addr_equal(resolver, &target->addr))
			return (struct pc_explanation){ true, NULL,
							"a resolver, for allowed names only" };
	return (struct pc_explanation){ .why = "port 53 reaches only the resolvers" };
}

struct pc_explanation pc_policy_explain(const struct pc_policy *policy,
					const struct pc_target *target)
{
	static const char *const loopback[] = {
		[PC_LOOPBACK_OWN] = "loopback: own, unless the session itself listens there",
		[PC_LOOPBACK_ALLOW] = "loopback: allow",
		[PC_LOOPBACK_DENY] = "loopback: deny",
	};
	struct pc_explanation explanation;

	if (target->port == PC_DNS_PORT)
		return for_dns(policy, target);
	explanation = by_rules(policy, target);
	if (!explanation.rule && !target->name && pc_addr_is_loopback(&target->addr))
		return (struct pc_explanation){ policy->loopback == PC_LOOPBACK_ALLOW, NULL,
						loopback[policy->loopback] };
	return explanation;
}

struct pc_explanation pc_policy_explain_lookup(const struct pc_policy *policy, const char *name)
{
	return by_rules(policy, &(struct pc_target){ .name = name });
}
