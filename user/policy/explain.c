// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The ranking is the kernel's own. A property test holds the rest to what the kernel does. */
#include "policy/explain.h"

#include <string.h>

#include "base/clock.h"
#include "pc/rank.h"
#include "policy/requests.h"

#define NOT_KEPT "the session is tainted, and tainted.allow does not keep it"
#define ONLY_TCP "the host is inspected on this port, which takes TCP"

typedef const struct pc_policy_rule *rule_pointer;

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
		qsort(chain.items, chain.len, sizeof(rule_pointer), pc_rules_compare);
	pc_vec_each(rule, &chain) {
		struct pc_rule compiled = pc_rule_compile(*rule, (*rule)->list);

		if (pc_rule_expires(*rule) &&
		    pc_rule_has_expired(&compiled, pc_clock_now(CLOCK_BOOTTIME)))
			continue;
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
	const struct pc_policy_rule *rule;

	if (!number)
		return (struct pc_explanation){ .why = found->narrowed ? NOT_KEPT :
									 "no rule allows it" };
	rule = &policy->rules.items[number - 1];
	return (struct pc_explanation){
		!found->deny, rule,
		.is_read = !found->deny && (found->proxy || (rule->name && !rule->unchecked))
	};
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

	if (tainted && (loopback == PC_LOOPBACK_DENY || !own_listener))
		return (struct pc_explanation){ .why = NOT_KEPT };
	if (loopback == PC_LOOPBACK_DENY)
		return (struct pc_explanation){ .why = "loopback: deny" };
	if (loopback == PC_LOOPBACK_ALLOW)
		return (struct pc_explanation){ true, NULL, "loopback: allow" };
	return (struct pc_explanation){ own_listener, NULL,
					"loopback: own, unless the session itself listens there" };
}

static bool is_udp_to_inspected(const struct pc_policy *policy, const struct pc_target *target,
				const char *name)
{
	__host_rules struct pc_host_rules found = { 0 };

	if (target->proto == PC_UDP)
		pc_host_rules_find(policy,
				   &(struct pc_request_host){ name, name ? NULL : &target->addr,
							      target->port },
				   &found);
	return pc_host_is_inspected(&found);
}

struct pc_explanation pc_policy_explain(const struct pc_policy *policy,
					const struct pc_target *target)
{
	struct pc_explanation explanation;

	if (target->port == PC_DNS_PORT)
		return for_dns(policy, target);
	if (is_udp_to_inspected(policy, target, target->name))
		return (struct pc_explanation){ .why = ONLY_TCP };
	explanation = by_rules(policy, target);
	if (!explanation.rule && !target->name && pc_addr_is_loopback(&target->addr))
		return pc_policy_explain_local(policy, false, target->tainted);
	return explanation;
}

struct pc_explanation pc_policy_explain_request(const struct pc_policy *policy,
						const struct pc_target *target)
{
	struct pc_explanation explanation = by_rules(policy, target);

	if (target->port == PC_DNS_PORT)
		return (struct pc_explanation){ .why = "port 53 reaches only the resolvers" };
	if (explanation.allowed && explanation.rule->list == PC_LIST_PROXIES)
		return (struct pc_explanation){ .why = "a tunnel to a proxy" };
	return explanation;
}

/* A recorded job's uploads are added up elsewhere, so no rule counts as spent. */
static enum pc_rank rank_of(const struct pc_policy *policy, const struct pc_found *found,
			    const struct pc_addr *addr)
{
	struct pc_rule allow;

	if (!found->allow)
		return pc_rank_of(found, NULL, addr, false);
	allow = pc_rule_compile(&policy->rules.items[found->allow - 1], PC_LIST_ALLOW);
	allow.max_upload = UINT64_MAX;
	return pc_rank_of(found, &allow, addr, false);
}

static void add_lead(struct pc_leads *leads, const struct pc_policy *policy,
		     struct pc_target target, const char *name)
{
	struct pc_found found;

	target.name = name;
	found = find_rules(policy, &target);
	pc_leads_add(leads, &found, rank_of(policy, &found, &target.addr), false);
}

void pc_policy_localhost_names(const struct pc_policy *policy, pc_strings *names)
{
	pc_vec_each(rule, &policy->rules) {
		__free char *name = NULL;

		if (!rule->name || !pc_host_name_is_localhost(rule->name))
			continue;
		name = pc_format("%s%s", rule->wildcard ? "*." : "", rule->name);
		if (names->len <= PC_GRANT_SLOTS && strlen(name) <= PC_NAME_MAX &&
		    !pc_strings_contain(names, name))
			pc_vec_push(names, pc_take(name));
	}
}

struct pc_explanation pc_policy_explain_led(const struct pc_policy *policy,
					    const struct pc_target *target,
					    const char *const *names, size_t count)
{
	bool is_localhost = pc_addr_is_localhost(&target->addr);
	__strings pc_strings implied = { 0 };
	struct pc_target asked = *target;
	struct pc_explanation explanation;
	struct pc_leads leads = { 0 };
	struct pc_found by_address;

	asked.name = NULL;
	if (target->port == PC_DNS_PORT)
		return for_dns(policy, &asked);
	for (size_t i = 0; i <= count; i++)
		if (is_udp_to_inspected(policy, &asked, i < count ? names[i] : NULL))
			return (struct pc_explanation){ .why = ONLY_TCP };
	if (is_localhost)
		pc_policy_localhost_names(policy, &implied);
	pc_vec_each(name, &implied)
		add_lead(&leads, policy, asked, *name);
	for (size_t i = 0; i < count; i++)
		add_lead(&leads, policy, asked, names[i]);
	by_address = find_rules(policy, &asked);
	if (pc_name_decides(&leads, &by_address)) {
		explanation = explain_found(policy, &leads.best);
		explanation.is_read &= !is_localhost || leads.best.proxy;
		return explanation;
	}
	explanation = pc_policy_explain(policy, &asked);
	if (explanation.rule || pc_addr_is_loopback(&target->addr))
		return explanation;
	if (leads.rank == PC_RANK_SPECIAL)
		explanation.why = "a name cannot grant a link-local or multicast address";
	else if (leads.rank == PC_RANK_NARROWED)
		explanation.why = NOT_KEPT;
	return explanation;
}

struct pc_explanation pc_policy_explain_lookup(const struct pc_policy *policy, const char *name)
{
	return by_rules(policy, &(struct pc_target){ .name = name });
}
