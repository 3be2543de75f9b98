// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/network.h"

#include <ifaddrs.h>
#include <resolv.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "kernel/compile.h"
#include "kernel/maps.h"
#include "policy/explain.h"

#define BLANKS " \t\r"
#define SEARCH_MAX 32

static void add_search_domain(struct pc_network *network, const char *text)
{
	__free char *domain = pc_strdup(text);

	if (network->search.len < SEARCH_MAX && !pc_host_name_normalize(domain) &&
	    !pc_strings_contain(&network->search, domain))
		pc_vec_push(&network->search, pc_take(domain));
}

/* glibc's state shows only three servers and six domains, while Go, c-ares and Java use them all.
 */
static void read_resolv_conf(struct pc_network *network)
{
	__free char *text = NULL;
	struct pc_addr addr;
	char *rest, *line;

	if (pc_file_read(AT_FDCWD, _PATH_RESCONF, SIZE_MAX, &text, NULL))
		return;
	rest = text;
	while ((line = strsep(&rest, "\n"))) {
		char *words, *key, *value;

		line[strcspn(line, "#;%")] = 0; /* comments, and an IPv6 address's zone */
		key = strtok_r(line, BLANKS, &words);
		if (key && (!strcmp(key, "search") || !strcmp(key, "domain"))) {
			pc_strings_clear(&network->search);
			while ((value = strtok_r(NULL, BLANKS, &words)))
				add_search_domain(network, value);
		} else if (key && !strcmp(key, "nameserver")) {
			value = strtok_r(NULL, BLANKS, &words);
			if (value && pc_addr_parse(value, &addr))
				pc_vec_push(&network->resolvers, addr);
		}
	}
}

int pc_network_read(struct pc_network *network, const struct pc_policy *policy)
{
	struct __res_state libc = { 0 };

	read_resolv_conf(network);
	/* libc also takes domains from LOCALDOMAIN and from the host's own name. */
	if (res_ninit(&libc))
		return pc_fail_errno("cannot read the resolver's settings");
	for (char **domain = libc.dnsrch; *domain; domain++)
		add_search_domain(network, *domain);
	res_nclose(&libc);

	if (policy->resolvers.len)
		network->resolvers.len = 0;
	pc_vec_each(addr, &policy->resolvers)
		pc_vec_push(&network->resolvers, *addr);
	if (!network->resolvers.len)
		pc_vec_push(&network->resolvers, pc_addr_from_v4(htonl(INADDR_LOOPBACK)));
	pc_vec_each(addr, &network->resolvers)
		pc_addr_resolve_unspecified(addr);
	return 0;
}

void pc_network_clear(struct pc_network *network)
{
	free(network->resolvers.items);
	pc_strings_clear(&network->search);
}

static int flag_host(const struct pc_enclosure *e, const struct pc_addr *addr, uint32_t flag)
{
	struct pc_host_key key = { e->id, *addr };
	uint32_t flags = 0;
	int result = pc_map_get(e->instance, "hosts", &key, &flags);

	if (result && result != -ENOENT)
		return result;
	flags |= flag;
	return pc_map_put(e->instance, "hosts", &key, &flags);
}

static int install_own_addresses(const struct pc_enclosure *e)
{
	struct ifaddrs *interfaces;
	struct pc_addr addr;
	int result = 0;

	if (getifaddrs(&interfaces))
		return pc_fail_errno("cannot list this host's addresses");
	for (struct ifaddrs *i = interfaces; i && !result; i = i->ifa_next)
		if (pc_addr_from_sockaddr(i->ifa_addr, &addr) && !pc_addr_is_loopback(&addr))
			result = flag_host(e, &addr, PC_HOST_LOCAL);
	freeifaddrs(interfaces);
	return result;
}

/* Takes the address's next free slot, if it has one. */
static int grant_forever(const struct pc_enclosure *e, const struct pc_addr *addr, const char *name)
{
	struct pc_grant_key key = { e->id, *addr };
	struct pc_grant grant;

	while (!pc_map_get(e->instance, "static_grants", &key, &grant))
		if (++key.slot == PC_GRANT_SLOTS)
			return 0;
	grant = (struct pc_grant){ .expires = UINT64_MAX };
	grant.name.len = strlen(name);
	memcpy(grant.name.text, name, grant.name.len);
	return pc_map_put(e->instance, "static_grants", &key, &grant);
}

/* A name in /etc/hosts is never asked of a resolver, so the kernel would not learn it. */
static int install_static_names(const struct pc_policy *policy, const struct pc_enclosure *e)
{
	__free char *text = NULL;
	char *rest, *line;

	if (pc_file_read(AT_FDCWD, "/etc/hosts", SIZE_MAX, &text, NULL))
		return 0;
	rest = text;
	while ((line = strsep(&rest, "\n"))) {
		struct pc_addr addr;
		char *words, *word;

		line[strcspn(line, "#")] = 0;
		word = strtok_r(line, BLANKS, &words);
		if (!word || !pc_addr_parse(word, &addr) || pc_addr_is_special(&addr))
			continue;
		while ((word = strtok_r(NULL, BLANKS, &words)))
			if (!pc_host_name_normalize(word) &&
			    (policy->audit || pc_policy_explain_lookup(policy, word).rule))
				PC_TRY(grant_forever(e, &addr, word));
	}
	return 0;
}

int pc_network_install(const struct pc_network *network, const struct pc_policy *policy,
		       const struct pc_enclosure *e)
{
	PC_TRY(pc_compile_rules(e->instance, e->id, policy, &network->search));
	pc_vec_each(addr, &network->resolvers)
		PC_TRY(flag_host(e, addr, PC_HOST_RESOLVER));
	PC_TRY(install_own_addresses(e));
	return install_static_names(policy, e);
}
