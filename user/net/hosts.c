// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/hosts.h"

#include <netinet/in.h>
#include <string.h>

static void add_localhost(pc_addrs *addresses)
{
	pc_vec_push(addresses, pc_addr_from_v4(htonl(INADDR_LOOPBACK)));
	pc_vec_push(addresses, (struct pc_addr){ .bytes[15] = 1 });
}

enum coverage {
	DENIED, /* on some port */
	OTHERWISE_COVERED,
	UNCOVERED,
};

static enum coverage coverage_of(const struct pc_policy *policy, const char *name)
{
	enum coverage coverage = UNCOVERED;

	pc_vec_each(rule, &policy->rules) {
		if (!pc_rule_matches_name(rule, name))
			continue;
		if (rule->list == PC_LIST_DENY)
			return DENIED;
		coverage = OTHERWISE_COVERED;
	}
	return coverage;
}

/* A deny rule must not lapse for want of a slot. */
static int grant(const struct pc_session_cgroup *cg, const struct pc_addr *addr, const char *name,
		 enum coverage coverage)
{
	int result = pc_network_grant(cg, addr, name, 0);

	if (result != PC_GRANT_NO_SLOT)
		return result;
	if (coverage == DENIED)
		return pc_fail(
			E2BIG,
			"the rules cover more than %d names of %s, so %s cannot be denied; deny the address instead",
			PC_GRANT_SLOTS, pc_addr_format(addr).text, name);
	if (coverage == OTHERWISE_COVERED)
		pc_say("warning: the rules cover more than %d names of %s, so %s does not allow it",
		       PC_GRANT_SLOTS, pc_addr_format(addr).text, name);
	return 0;
}

/* In audit mode a name with no rule is granted too, so that connects bear it. */
static int install_covered(const struct pc_network *network, const struct pc_policy *policy,
			   const struct pc_session_cgroup *cg, enum coverage wanted)
{
	__strings pc_strings implied = { 0 };
	__vec pc_addrs localhost = { 0 };

	add_localhost(&localhost);
	pc_policy_localhost_names(policy, &implied);
	pc_vec_each(name, &implied)
		pc_vec_each(addr, &localhost)
			if (coverage_of(policy, *name) == wanted)
				PC_TRY(grant(cg, addr, *name, wanted));
	pc_vec_each(host, &network->hosts)
		if (coverage_of(policy, host->name) == wanted &&
		    (wanted != UNCOVERED || !pc_addr_is_special(&host->addr)))
			PC_TRY(grant(cg, &host->addr, host->name, wanted));
	return 0;
}

static bool has_ordinary_address(const struct pc_network *network, const char *name)
{
	pc_vec_each(host, &network->hosts)
		if (!pc_addr_is_special(&host->addr) && !strcmp(host->name, name))
			return true;
	return false;
}

static bool is_in_hosts(const struct pc_network *network, const char *name)
{
	pc_vec_each(host, &network->hosts)
		if (!strcmp(host->name, name))
			return true;
	return false;
}

/* The answer is then for a longer name, which no rule for the short one covers. */
static bool is_own_short_name(const struct pc_network *network, const char *name)
{
	return network->search.len && !strchr(name, '.') &&
	       pc_strings_contain(&network->own_names, name) && !is_in_hosts(network, name);
}

void pc_hosts_warn(const struct pc_network *network, const struct pc_policy *policy)
{
	pc_vec_each(rule, &policy->rules)
		if (rule->list == PC_LIST_ALLOW && rule->name && !rule->wildcard &&
		    !rule->partial && is_own_short_name(network, rule->name))
			pc_say("warning: '%s' does not allow this machine, as its name is looked up with a search domain; write its address or its full name",
			       rule->text);
	pc_vec_each(host, &network->hosts) {
		if (!pc_addr_is_special(&host->addr) || pc_host_name_is_localhost(host->name))
			continue;
		pc_vec_each(rule, &policy->rules)
			if (rule->list == PC_LIST_ALLOW && rule->name && !rule->wildcard &&
			    !strcmp(rule->name, host->name) &&
			    !has_ordinary_address(network, host->name))
				pc_say("warning: '%s' does not allow %s, which /etc/hosts gives for it; write that address",
				       rule->text, pc_addr_format(&host->addr).text);
	}
}

int pc_hosts_install(const struct pc_network *network, const struct pc_policy *policy,
		     const struct pc_session_cgroup *cg)
{
	pc_hosts_warn(network, policy);
	PC_TRY(install_covered(network, policy, cg, DENIED));
	PC_TRY(install_covered(network, policy, cg, OTHERWISE_COVERED));
	return policy->audit ? install_covered(network, policy, cg, UNCOVERED) : 0;
}

static struct pc_explanation explain_address(const struct pc_network *network, const pc_addrs *own,
					     const struct pc_policy *policy,
					     const struct pc_target *target)
{
	__vec PC_VEC(const char *) names = { 0 };
	struct pc_explanation way, asked;

	pc_vec_each(host, &network->hosts)
		if (pc_addr_equal(&host->addr, &target->addr))
			pc_vec_push(&names, host->name);
	way = pc_policy_explain_led(policy, target, names.items, names.len);
	if (!way.rule && target->port != PC_DNS_PORT && pc_addrs_contain(own, &target->addr))
		return pc_policy_explain_local(policy, false, target->tainted);
	if (!way.rule || !way.is_read || target->proto != PC_TCP ||
	    way.rule->list == PC_LIST_PROXIES)
		return way;
	asked = pc_policy_explain_request(policy, target);
	return asked.allowed && !target->name ? way : asked;
}

/* A client tries each address of a name, so one that is allowed suffices. */
struct pc_explanation pc_hosts_explain(const struct pc_network *network, const pc_addrs *own,
				       const struct pc_policy *policy,
				       const struct pc_target *target)
{
	struct pc_explanation explanation = pc_policy_explain(policy, target);
	__vec pc_addrs addresses = { 0 };
	struct pc_target each = *target;

	if (!target->name)
		return explain_address(network, own, policy, target);
	pc_vec_each(host, &network->hosts)
		if (!strcmp(host->name, target->name))
			pc_vec_push(&addresses, host->addr);
	if (!addresses.len && pc_host_name_is_localhost(target->name))
		add_localhost(&addresses);
	if (!addresses.len &&
	    (is_own_short_name(network, target->name) ||
	     (!explanation.rule && pc_strings_contain(&network->own_names, target->name)))) {
		each.name = NULL;
		pc_vec_each(addr, own)
			if (!pc_addr_is_special(addr))
				pc_vec_push(&addresses, *addr);
	}
	pc_vec_each(addr, &addresses) {
		struct pc_explanation next;

		each.addr = *addr;
		next = explain_address(network, own, policy, &each);
		if (next.allowed)
			return next;
		if (addr == addresses.items)
			explanation = next;
	}
	return explanation;
}
