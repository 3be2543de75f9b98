// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/open_connections.h"

#include <arpa/nameser.h>
#include <string.h>

#include "base/clock.h"
#include "policy/explain.h"
#include "sys/cgroup.h"
#include "sys/dns_client.h"
#include "sys/sock_diag.h"

#define LOOKUPS_MAX 2048
#define LIFETIME 60 /* seconds, in place of an answer's own */

static int find_peers(const struct pc_session_cgroup *cg, pid_t pid, pc_addrs *peers)
{
	__close int diag = pc_sock_diag_open(pid);
	__vec pc_found_sockets sockets = { 0 };
	__vec pc_cgroup_ids cgroups = { 0 };

	PC_TRY(diag);
	PC_TRY(pc_sock_diag_list(diag, IPPROTO_TCP, &sockets));
	PC_TRY(pc_sock_diag_list(diag, IPPROTO_UDP, &sockets));
	pc_cgroup_collect_ids(cg->path, &cgroups);
	pc_vec_each(found, &sockets)
		if (found->peer.port && found->peer.port != NS_DEFAULTPORT &&
		    peers->len < LOOKUPS_MAX && !pc_addr_is_special(&found->peer.addr) &&
		    pc_cgroup_is_among(&cgroups, found->cgroup) &&
		    !pc_addrs_contain(peers, &found->peer.addr))
			pc_vec_push(peers, found->peer.addr);
	return 0;
}

/* Returns false if there are too many. */
static bool add_name(pc_dns_queries *lookups, const char *name)
{
	pc_vec_each(lookup, lookups)
		if (!strcmp(lookup->name, name))
			return true;
	if (lookups->len >= LOOKUPS_MAX)
		return false;
	pc_vec_push(lookups, (struct pc_dns_query){ pc_strdup(name), ns_t_a });
	pc_vec_push(lookups, (struct pc_dns_query){ pc_strdup(name), ns_t_aaaa });
	return true;
}

/* A wildcard has no name to ask for. Whoever has an address names it, so that name is asked too. */
static void add_reverse_names(pc_dns_queries *lookups, const pc_addrs *peers,
			      const struct pc_policy *policy, const pc_addrs *resolvers, pid_t pid)
{
	__cleanup(pc_dns_queries_clear) pc_dns_queries reverse = { 0 };

	pc_vec_each(peer, peers)
		pc_vec_push(&reverse, (struct pc_dns_query){ pc_dns_reverse_name(peer), ns_t_ptr });
	pc_dns_queries_ask(&reverse, pid, resolvers);
	pc_vec_each(lookup, &reverse)
		if (lookup->target && !pc_host_name_normalize(lookup->target) &&
		    pc_policy_explain_lookup(policy, lookup->target).allowed)
			add_name(lookups, lookup->target);
}

int pc_open_connections_grant(const struct pc_network *network, const struct pc_policy *policy,
			      const struct pc_session_cgroup *cg, pid_t pid)
{
	const pc_addrs *resolvers = pc_network_resolvers(network, policy);
	__cleanup(pc_dns_queries_clear) pc_dns_queries lookups = { 0 };
	bool has_wildcards = false, is_whole = true;
	__vec pc_addrs peers = { 0 };

	PC_TRY(find_peers(cg, pid, &peers));
	if (!peers.len)
		return 0;
	pc_vec_each(rule, &policy->rules) {
		if (!rule->name || (rule->list != PC_LIST_ALLOW && rule->list != PC_LIST_PROXIES))
			continue;
		if (rule->wildcard || rule->partial)
			has_wildcards = true;
		else
			is_whole = is_whole && add_name(&lookups, rule->name);
	}
	if (has_wildcards)
		add_reverse_names(&lookups, &peers, policy, resolvers, pid);
	if (pc_dns_queries_ask(&lookups, pid, resolvers) || !is_whole)
		pc_say("warning: not every allowed name could be looked up, so connections that are open already may be cut");
	pc_vec_each(lookup, &lookups)
		pc_vec_each(addr, &lookup->addresses)
			PC_TRY(pc_network_grant(cg, addr, lookup->name,
						(LIFETIME + policy->dns_grace) * PC_SECOND));
	return 0;
}
