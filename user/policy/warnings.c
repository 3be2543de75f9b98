// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/warnings.h"

#include <arpa/nameser.h>
#include <libpsl.h>
#include <string.h>

static const char *doubt_about(const struct pc_policy_rule *rule, const psl_ctx_t *suffixes)
{
	if (!rule->name && rule->low == PC_DNS_PORT && rule->high == PC_DNS_PORT)
		return "has no effect: port 53 follows network.resolvers";
	if (rule->list == PC_LIST_DENY)
		return NULL;
	if (!rule->name)
		return rule->bits == (pc_addr_is_v4(&rule->addr) ? 96 : 0) ?
			       "allows every address, with no check of names" :
			       NULL;
	if (!strcmp(rule->name, "localhost"))
		return "grants nothing, as no name grants a loopback address; write 127.0.0.1 and [::1]";
	if (rule->wildcard && psl_is_public_suffix2(suffixes, rule->name, PSL_TYPE_ANY))
		return "covers a public suffix, where anyone can have a name; list the hosts that you need";
	return NULL;
}

/* Until a proxy's name is looked up, the kernel takes its address for any other. */
static bool may_hide_a_proxy(const struct pc_policy_rule *rule, unsigned int proxy_port)
{
	return proxy_port && !rule->name && rule->list == PC_LIST_ALLOW &&
	       pc_rule_matches_port(rule, PC_TCP, proxy_port);
}

static unsigned int port_of_named_proxy(const struct pc_policy *policy)
{
	unsigned int port = 0;

	pc_vec_each(rule, &policy->rules) {
		if (rule->list == PC_LIST_PROXIES && !rule->name)
			return 0;
		if (rule->list == PC_LIST_PROXIES)
			port = rule->low;
	}
	return port;
}

static bool overlaps(const struct pc_policy_rule *a, const struct pc_policy_rule *b)
{
	if (!a->name != !b->name || !(a->protos & b->protos) || a->low > b->high ||
	    b->low > a->high)
		return false;
	if (!a->name)
		return pc_rule_matches_addr(a, &b->addr) || pc_rule_matches_addr(b, &a->addr);
	if (!strcmp(a->name, b->name))
		return a->wildcard == b->wildcard;
	return (a->wildcard && pc_rule_matches_name(a, b->name)) ||
	       (b->wildcard && pc_rule_matches_name(b, a->name));
}

static const char *doubt_about_kept(const struct pc_policy *policy,
				    const struct pc_policy_rule *kept)
{
	if (kept->metered || kept->unchecked || kept->shared ||
	    kept->max_names != PC_DEFAULT_MAX_NAMES)
		return "has settings that count only in network.allow";
	pc_vec_each(rule, &policy->rules)
		if (rule->list == PC_LIST_ALLOW && overlaps(rule, kept))
			return NULL;
	return "keeps nothing, unless network.allow or --allow has it too";
}

void pc_policy_warnings(const struct pc_policy *policy, pc_strings *warnings)
{
	psl_ctx_t *suffixes = psl_latest(NULL);
	unsigned int proxy_port = port_of_named_proxy(policy);
	const char *file = policy->files.items[0];

	pc_vec_each(rule, &policy->rules) {
		const char *doubt = rule->list == PC_LIST_TAINTED ? doubt_about_kept(policy, rule) :
								    doubt_about(rule, suffixes);

		if (!doubt && may_hide_a_proxy(rule, proxy_port))
			doubt = "may cover the proxy's address, and so all behind it; list that address in network.proxies too";
		if (doubt)
			pc_vec_push(warnings, pc_format("%s:%u:%u: warning: '%s' %s",
							rule->origin.file, rule->origin.line,
							rule->origin.column, rule->text, doubt));
	}
	psl_free(suffixes);
	if (!pc_policy_allows_type(policy, ns_t_a) || !pc_policy_allows_type(policy, ns_t_aaaa))
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: record_types lacks A or AAAA, and glibc fails a lookup if either question is denied",
				file));
	pc_vec_each(path, &policy->sockets)
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: whatever serves %s acts outside the policy, so sessions are marked as escapable",
				file, *path));
}
