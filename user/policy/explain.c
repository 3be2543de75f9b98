// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The ranking is the kernel's own. A property test holds the rest to what the kernel does. */
#include "policy/explain.h"

#include <string.h>

#include "pc/rank.h"

#define NOT_KEPT "the session is tainted, and tainted.allow does not keep it"

static unsigned int specificity(const struct pc_policy_rule *rule)
{
	if (!rule->name)
		return rule->bits;
	return rule->wildcard ? strlen(rule->name) : PC_NAME_MAX + 1;
}

typedef const struct pc_policy_rule *rule_pointer;

static int compare_specificity(const void *left, const void *right)
{
	rule_pointer a = *(const rule_pointer *)left, b = *(const rule_pointer *)right;

	return (int)specificity(b) - (int)specificity(a) ?: (int)(a - b);
}

bool pc_policy_keeps_proxies(const struct pc_policy *policy)
{
	pc_vec_each(rule, &policy->rules)
		if (rule->list == PC_LIST_TAINTED)
			return true;
	return false;
}

static enum pc_taint taint_of(bool tainted)
{
	return tainted ? PC_TAINT_NARROW : PC_TAINT_NONE;
}

/* A rule's number is its index in the policy + 1. */
static struct pc_found find_rules(const struct pc_policy *policy, const struct pc_target *target)
{
	__vec PC_VEC(rule_pointer) chain = { 0 };
	struct pc_found found = { 0 };

	pc_vec_each(rule, &policy->rules)
		if (target->name ? pc_rule_matches_name(rule, target->name) :
				   pc_rule_matches_addr(rule, &target->addr))
			pc_vec_push(&chain, rule);
	if (chain.len)
		qsort(chain.items, chain.len, sizeof(rule_pointer), compare_specificity);
	pc_vec_each(rule, &chain) {
		struct pc_rule compiled = pc_rule_compile(*rule, (*rule)->list);

		if (pc_found_add(&found, &compiled, *rule - policy->rules.items + 1, target->proto,
				 target->port))
			break;
	}
	found.kept |= found.proxy && pc_policy_keeps_proxies(policy);
	pc_found_apply_taint(&found, taint_of(target->tainted));
	return found;
}

static struct pc_explanation explain_found(const struct pc_policy *policy,
					   const struct pc_found *found)
{
	uint32_t number = found->deny ?: pc_found_allowing(found);

	if (!number)
		return (struct pc_explanation){ .why = found->narrowed ? NOT_KEPT :
									 "no rule allows it" };
	return (struct pc_explanation){ !found->deny, &policy->rules.items[number - 1] };
}

static struct pc_explanation by_rules(const struct pc_policy *policy,
				      const struct pc_target *target)
{
	struct pc_found found = find_rules(policy, target);

	return explain_found(policy, &found);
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
	enum pc_loopback loopback = pc_loopback_under(policy->loopback, taint_of(tainted));

	if (loopback == PC_LOOPBACK_DENY)
		return (struct pc_explanation){ .why = "loopback: deny" };
	if (loopback == PC_LOOPBACK_ALLOW)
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

/* A recorded job's uploads are added up elsewhere, so no rule counts as spent. */
static enum pc_rank rank_of(const struct pc_policy *policy, const struct pc_found *found)
{
	struct pc_rule allow;

	if (!found->allow)
		return pc_rank_of(found, NULL, false);
	allow = pc_rule_compile(&policy->rules.items[found->allow - 1], PC_LIST_ALLOW);
	allow.max_upload = UINT64_MAX;
	return pc_rank_of(found, &allow, false);
}

struct pc_explanation pc_policy_explain_led(const struct pc_policy *policy,
					    const struct pc_target *target,
					    const char *const *names, size_t count)
{
	struct pc_found by_address, by_name = { 0 };
	struct pc_target asked = *target;
	struct pc_explanation explanation;

	for (size_t i = 0; i < count && target->port != PC_DNS_PORT; i++) {
		struct pc_found next;

		asked.name = names[i];
		next = find_rules(policy, &asked);
		if (rank_of(policy, &next) > rank_of(policy, &by_name))
			by_name = next;
	}
	asked.name = NULL;
	by_address = find_rules(policy, &asked);
	if (pc_name_decides(rank_of(policy, &by_name), &by_address, &target->addr))
		return explain_found(policy, &by_name);
	explanation = pc_policy_explain(policy, &asked);
	if (by_name.narrowed && !explanation.rule && !pc_addr_is_special(&target->addr))
		explanation.why = NOT_KEPT;
	return explanation;
}

struct pc_explanation pc_policy_explain_lookup(const struct pc_policy *policy, const char *name)
{
	return by_rules(policy, &(struct pc_target){ .name = name });
}
