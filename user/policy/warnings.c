// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/warnings.h"

#include <arpa/nameser.h>
#include <libpsl.h>
#include <string.h>

#include "base/text.h"
#include "policy/glob.h"
#include "policy/requests.h"
#include "policy/rule_index.h"
#include "policy/url.h"

#define __index __cleanup(pc_rule_index_clear)

/* What the other lists make of each rule, by its index. */
struct relations {
	const struct pc_policy *policy;
	struct relation {
		bool is_denied; /* wholly, by one rule */
		bool meets;	/* a kept rule has something in common with an allow rule */
	} * of;
	bool is_partly_known;
};

static const char *doubt_about(const struct pc_policy_rule *rule, const psl_ctx_t *suffixes)
{
	const char *domain;

	if (rule->list == PC_LIST_DENY || rule->list == PC_LIST_TAINTED)
		return NULL;
	if (!rule->name)
		return rule->bits == (pc_addr_is_v4(&rule->addr) ? 96 : 0) ?
			       "allows every address, with no check of names" :
			       NULL;
	domain = rule->partial ? strchr(rule->name, '.') + 1 : rule->name;
	if ((rule->wildcard || rule->partial) && !pc_host_name_is_localhost(domain) &&
	    psl_is_public_suffix2(suffixes, domain, PSL_TYPE_ANY))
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
		if (rule->list == PC_LIST_PROXIES &&
		    (!rule->name || pc_host_name_is_localhost(rule->name)))
			return 0;
		if (rule->list == PC_LIST_PROXIES)
			port = rule->low;
	}
	return port;
}

/* Two sets of ports that have one in common have an end of one of them in common. */
static bool share_a_port(const struct pc_policy_rule *a, const struct pc_policy_rule *b)
{
	return pc_rule_matches_port(a, b->protos, b->low) ||
	       pc_rule_matches_port(a, b->protos, b->high) ||
	       pc_rule_matches_port(b, a->protos, a->low) ||
	       pc_rule_matches_port(b, a->protos, a->high);
}

static void note_meeting(const struct pc_policy_rule *outer, const struct pc_policy_rule *inner,
			 void *context)
{
	struct relations *relations = context;
	const struct pc_policy_rule *kept = outer->list == PC_LIST_TAINTED ? outer : inner;

	relations->of[kept - relations->policy->rules.items].meets |= share_a_port(outer, inner);
}

static void note_denial(const struct pc_policy_rule *deny, const struct pc_policy_rule *inner,
			void *context)
{
	struct relations *relations = context;

	relations->of[inner - relations->policy->rules.items].is_denied |=
		!(inner->protos & ~deny->protos) && deny->low <= inner->low &&
		deny->high >= inner->high;
}

static void relate(struct relations *relations)
{
	__index struct pc_rule_index allowed = { 0 }, denied = { 0 }, kept = { 0 };

	pc_rule_index_init(&allowed, relations->policy, PC_LIST_ALLOW);
	pc_rule_index_init(&denied, relations->policy, PC_LIST_DENY);
	pc_rule_index_init(&kept, relations->policy, PC_LIST_TAINTED);
	pc_vec_each(rule, &relations->policy->rules) {
		if (rule->list != PC_LIST_DENY)
			pc_rule_index_each_outer(&denied, rule, note_denial, relations);
		if (rule->list == PC_LIST_ALLOW)
			pc_rule_index_each_outer(&kept, rule, note_meeting, relations);
		if (rule->list == PC_LIST_TAINTED)
			pc_rule_index_each_outer(&allowed, rule, note_meeting, relations);
	}
	relations->is_partly_known = allowed.is_crowded || kept.is_crowded;
}

/* Why the rule, or a setting of it, can do nothing; or NULL. */
static const char *why_idle(const struct relations *relations, const struct pc_policy_rule *rule)
{
	const struct relation *relation = &relations->of[rule - relations->policy->rules.items];
	bool has_max_names = rule->max_names != PC_DEFAULT_MAX_NAMES;

	if (rule->low == PC_DNS_PORT && rule->high == PC_DNS_PORT)
		return rule->name && rule->list != PC_LIST_DENY ?
			       "allows only the lookup: port 53 follows network.resolvers" :
			       "has no effect: port 53 follows network.resolvers";
	if (relation->is_denied)
		return "allows no connection, since a deny rule covers all of it";
	if (rule->list != PC_LIST_TAINTED)
		return !rule->name && has_max_names ? "has max_names, which counts only for names" :
						      NULL;
	if (rule->metered || rule->unchecked || rule->shared || has_max_names)
		return "has settings that count only in network.allow";
	if (!relation->meets && !relations->is_partly_known)
		return "keeps nothing, unless network.allow or --allow has it too";
	return NULL;
}

static void warn(pc_strings *warnings, const struct pc_policy_rule *rule, const char *doubt)
{
	if (doubt && rule->origin.file)
		pc_vec_push(warnings,
			    pc_format("%s:%u:%u: warning: '%s' %s", rule->origin.file,
				      rule->origin.line, rule->origin.column, rule->text, doubt));
	else if (doubt)
		pc_vec_push(warnings, pc_format("--allow: warning: '%s' %s", rule->text, doubt));
}

static const char *doubt_about_pattern(const char *pattern, bool denies)
{
	const char *brace = strchr(pattern, '{');

	for (const char *at = pattern; (at = strstr(at, "**")); at++)
		if (at[-1] != '/' || (at[2] && at[2] != '/'))
			return "has ** within a name, where it crosses no slash; write it as in /**/*.tgz";
	if (brace && brace[-1] != '[' && strchr(brace, ',') && strchr(brace, '}'))
		return "has braces, which match only themselves; write a rule for each path";
	if (denies && pattern[strlen(pattern) - 1] == '/')
		return "covers only that directory; add ** for all that is in it";
	return NULL;
}

static void warn_of_requests(pc_strings *warnings, const struct pc_policy_rule *host,
			     const pc_strings *rules)
{
	pc_vec_each(rule, rules) {
		const char *doubt = doubt_about_pattern(pc_request_rule_pattern(*rule),
							rules != &host->http->allow);
		__free char *text =
			doubt ? pc_format("has the rule \"%s\", which %s", *rule, doubt) : NULL;

		warn(warnings, host, text);
	}
}

/* With @suffixes, also of rules that allow more than they seem to. */
static void warn_of_rules(const struct pc_policy *policy, const psl_ctx_t *suffixes,
			  pc_strings *warnings)
{
	__free struct relation *of = pc_alloc(policy->rules.len * sizeof(*of));
	unsigned int proxy_port = port_of_named_proxy(policy);
	struct relations relations = { policy, of };

	relate(&relations);
	pc_vec_each(rule, &policy->rules) {
		const char *doubt = why_idle(&relations, rule);

		if (!doubt && suffixes)
			doubt = doubt_about(rule, suffixes);
		if (!doubt && may_hide_a_proxy(rule, proxy_port))
			doubt = "may cover the proxy's address, and so all behind it; list that address in network.proxies too";
		warn(warnings, rule, doubt);
		if (!rule->http)
			continue;
		warn_of_requests(warnings, rule, &rule->http->allow);
		warn_of_requests(warnings, rule, &rule->http->ask);
		warn_of_requests(warnings, rule, &rule->http->deny);
	}
}

/* Whether a pattern of @outer covers a path that one of @inner spells out. */
static bool takes_from(const struct pc_path_rule *outer, const struct pc_path_rule *inner)
{
	__free struct pc_glob *glob = NULL;

	if (pc_glob_compile(&outer->match, "", &glob))
		return false;
	pc_vec_each(pattern, &inner->match)
		if (pc_glob_covers(glob, *pattern) || pc_glob_leads_through(glob, *pattern))
			return true;
	return false;
}

static bool lifts_a_guard(const struct pc_policy_volume *volume, const struct pc_path_rule *rule)
{
	if (volume->access.trusts_nobody || (rule->access.stated & PC_ACCESS_TRUST))
		return false;
	pc_vec_each(later, &volume->paths)
		if (later > rule && later->access.trusts_nobody && takes_from(rule, later))
			return true;
	return false;
}

static bool has_host_path(const struct pc_policy_volume *volume, const pc_strings *patterns)
{
	const char *top = pc_target_path(volume->path);

	pc_vec_each(pattern, patterns)
		if (strcmp(top, "/") != 0 && pc_path_is_within(*pattern, top))
			return true;
	return false;
}

static const char *doubt_about_volume(const struct pc_policy_volume *volume)
{
	for (size_t number = 0; number <= volume->paths.len; number++) {
		struct pc_access access = pc_volume_access(volume, number);

		if (pc_strings_contain(&access.trust, PC_TRUST_NOBODY))
			return "in a list, 'nobody' is a group's name; to trust no session, write 'trust: nobody'";
	}
	pc_vec_each(rule, &volume->paths) {
		if (has_host_path(volume, &rule->match))
			return "a pattern in 'match' begins with the volume's own path; write it from the volume's top";
		if (lifts_a_guard(volume, rule))
			return "a rule in 'paths' takes files from a later one that has 'trust: nobody'; state its own 'trust' and 'foreign'";
	}
	if (volume->private_size && pc_volume_strictest(volume).write != PC_WRITE_PRIVATE)
		return "private_size has no effect without 'write: private'";
	return NULL;
}

static bool is_out_of_reach(const struct pc_policy *policy, const struct pc_policy_volume *volume)
{
	__url struct pc_url url = { 0 };

	return pc_volume_is_url(volume) && !pc_url_parse(volume->path, &url) &&
	       !pc_policy_explain(policy, &(struct pc_target){ url.host.name, url.host.addr, PC_TCP,
							       url.port })
			.allowed;
}

static void warn_of_volumes(const struct pc_policy *policy, pc_strings *warnings)
{
	pc_vec_each(volume, &policy->volumes) {
		const char *doubt = doubt_about_volume(volume);

		if (!doubt && !policy->audit && is_out_of_reach(policy, volume))
			doubt = "no rule for this volume's host allows it; add one to network.allow";
		if (doubt)
			pc_vec_push(warnings,
				    pc_format("%s:%u:%u: warning: %s", volume->origin.file,
					      volume->origin.line, volume->origin.column, doubt));
	}
}

static void note_overlap(const struct pc_policy_rule *outer, const struct pc_policy_rule *inner,
			 void *found)
{
	*(bool *)found |= share_a_port(outer, inner);
}

/* A wildcard may be met by rules for single names below it. */
static void warn_of_credentials(const struct pc_policy *policy, const psl_ctx_t *suffixes,
				pc_strings *warnings)
{
	__index struct pc_rule_index allowed = { 0 };

	if (policy->credentials.len)
		pc_rule_index_init(&allowed, policy, PC_LIST_ALLOW);
	pc_vec_each(credential, &policy->credentials) {
		pc_vec_each(host, &credential->hosts) {
			bool is_allowed = policy->audit || host->wildcard || host->partial;

			pc_rule_index_each_outer(&allowed, host, note_overlap, &is_allowed);
			/* With `files`, it still keeps the value out of them. */
			if (!is_allowed && !allowed.is_crowded && !credential->files.len)
				warn(warnings, host,
				     "has a credential, and no rule allows it; add one to network.allow");
			else if (suffixes && doubt_about(host, suffixes))
				warn(warnings, host,
				     "would give the credential to hosts that anyone can have; list those that need it");
		}
	}
}

void pc_policy_idle_warnings(const struct pc_policy *policy, pc_strings *warnings)
{
	warn_of_rules(policy, NULL, warnings);
	warn_of_volumes(policy, warnings);
	warn_of_credentials(policy, NULL, warnings);
}

void pc_policy_warnings(const struct pc_policy *policy, pc_strings *warnings)
{
	psl_ctx_t *suffixes = psl_latest(NULL);
	const char *file = policy->files.items[0];

	warn_of_rules(policy, suffixes, warnings);
	warn_of_credentials(policy, suffixes, warnings);
	psl_free(suffixes);
	warn_of_volumes(policy, warnings);
	if (!pc_policy_allows_type(policy, ns_t_a) || !pc_policy_allows_type(policy, ns_t_aaaa))
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: record_types lacks A or AAAA, and glibc fails a lookup if either question is denied",
				file));
	if (policy->upstream_ca.len && !pc_policy_inspects_any(policy))
		pc_vec_push(
			warnings,
			pc_format("%s: warning: upstream_ca has no effect, as no host is inspected",
				  file));
	if ((policy->approvals.timeout || policy->approvals.decider.len) && !pc_policy_asks(policy))
		pc_vec_push(
			warnings,
			pc_format("%s: warning: approvals has no effect, as nothing is under 'ask'",
				  file));
	pc_vec_each(path, &policy->sockets)
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: whatever serves %s acts outside the policy, so sessions are marked as escapable",
				file, *path));
}
