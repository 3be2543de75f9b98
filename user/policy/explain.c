// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* This shares no code with the kernel's tables, and a property test holds the two together. */
#include "policy/explain.h"

#include <string.h>

static const char not_kept[] = "the session is tainted, and tainted.allow does not keep it";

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

/* What is kept may be reachable only through a proxy, so those stay if anything does. */
static bool is_kept(const struct pc_policy *policy, const struct pc_policy_rule *allowing,
		    const struct pc_target *target)
{
	pc_vec_each(rule, &policy->rules)
		if (rule->list == PC_LIST_TAINTED &&
		    (allowing->list == PC_LIST_PROXIES || applies(rule, target)))
			return true;
	return false;
}

static struct pc_explanation by_rules(const struct pc_policy *policy,
				      const struct pc_target *target)
{
	const struct pc_policy_rule *rule = best_of(policy, PC_LIST_DENY, target);

	if (rule)
		return (struct pc_explanation){ false, rule };
	rule = best_of(policy, PC_LIST_PROXIES, target) ?: best_of(policy, PC_LIST_ALLOW, target);
	if (rule && target->tainted && !is_kept(policy, rule, target))
		return (struct pc_explanation){ .why = not_kept };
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

struct pc_explanation pc_policy_explain_local(const struct pc_policy *policy, bool own_listener,
					      bool tainted)
{
	if (policy->loopback == PC_LOOPBACK_DENY)
		return (struct pc_explanation){ .why = "loopback: deny" };
	if (policy->loopback == PC_LOOPBACK_ALLOW && !tainted)
		return (struct pc_explanation){ true, NULL, "loopback: allow" };
	return (struct pc_explanation){ own_listener, NULL,
					"loopback: own, unless the session itself listens there" };
}

struct pc_explanation pc_policy_explain(const struct pc_policy *policy,
					const struct pc_target *target)
{
	struct pc_explanation explanation;

	if (target->port == PC_DNS_PORT)
		return for_dns(policy, target);
	explanation = by_rules(policy, target);
	if (!explanation.rule && !target->name && pc_addr_is_loopback(&target->addr))
		return pc_policy_explain_local(policy, false, target->tainted);
	return explanation;
}

/* Of the names that led to one address, the highest decides. */
enum rank {
	RANK_NONE,
	RANK_NARROWED,
	RANK_DENIED,
	RANK_METERED,
	RANK_ALLOWED,
	RANK_PROXY,
};

static enum rank rank_of(const struct pc_explanation *e)
{
	if (!e->rule)
		return e->why == not_kept ? RANK_NARROWED : RANK_NONE;
	if (!e->allowed)
		return RANK_DENIED;
	if (e->rule->list == PC_LIST_PROXIES)
		return RANK_PROXY;
	return e->rule->metered ? RANK_METERED : RANK_ALLOWED;
}

struct pc_explanation pc_policy_explain_led(const struct pc_policy *policy,
					    const struct pc_target *target,
					    const char *const *names, size_t count)
{
	struct pc_explanation by_address, by_name = { 0 };
	struct pc_target asked = *target;

	asked.name = NULL;
	by_address = pc_policy_explain(policy, &asked);
	if (target->port == PC_DNS_PORT || rank_of(&by_address) == RANK_DENIED)
		return by_address;
	for (size_t i = 0; i < count; i++) {
		struct pc_explanation next;

		asked.name = names[i];
		next = by_rules(policy, &asked);
		if (rank_of(&next) > rank_of(&by_name))
			by_name = next;
	}
	if (rank_of(&by_name) == RANK_DENIED)
		return by_name;
	if (rank_of(&by_name) == RANK_NONE || pc_addr_is_special(&target->addr) ||
	    rank_of(&by_address) == RANK_PROXY)
		return by_address;
	return rank_of(&by_name) == RANK_PROXY || !by_address.allowed ? by_name : by_address;
}

struct pc_explanation pc_policy_explain_lookup(const struct pc_policy *policy, const char *name)
{
	return by_rules(policy, &(struct pc_target){ .name = name });
}
