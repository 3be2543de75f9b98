// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/network.h"

#include <resolv.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "loader/maps.h"
#include "net/compile_rules.h"
#include "net/hosts.h"
#include "sys/netns.h"

#define BLANKS " \t\r"
#define SEARCH_MAX 32
#define FILE_MAX (64 << 20)
#define HOSTS_KEPT 4096

/* NULL if it is missing, or something that could keep us waiting. */
static char *read_regular(int proc, const char *path)
{
	__close int fd = open(path, O_PATH | O_CLOEXEC);
	__free char *again = pc_format("self/fd/%d", fd);
	struct stat file;
	char *text;

	if (fd < 0 || fstat(fd, &file) || !S_ISREG(file.st_mode) || !file.st_size)
		return NULL;
	return pc_file_read(proc, again, FILE_MAX, &text, NULL) ? NULL : text;
}

static void add_search_domain(struct pc_network *network, const char *text)
{
	__free char *domain = pc_strdup(text);

	if (network->search.len < SEARCH_MAX && !pc_host_name_normalize(domain) &&
	    !pc_strings_contain(&network->search, domain))
		pc_vec_push(&network->search, pc_take(domain));
}

/*
 * glibc's state shows only three servers and six domains, while Go, c-ares and Java use them all.
 */
static void read_resolv_conf(struct pc_network *network, int proc)
{
	__free char *text = read_regular(proc, _PATH_RESCONF);
	struct pc_addr addr;
	char *rest = text, *line;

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

static void read_hosts(struct pc_network *network, int proc)
{
	__free char *text = read_regular(proc, "/etc/hosts");
	char *rest = text, *line;

	while ((line = strsep(&rest, "\n"))) {
		struct pc_addr addr;
		char *words, *word;

		line[strcspn(line, "#")] = 0;
		word = strtok_r(line, BLANKS, &words);
		if (!word || !pc_addr_parse(word, &addr) || pc_addr_is_unspecified(&addr))
			continue;
		while ((word = strtok_r(NULL, BLANKS, &words)))
			if (!pc_host_name_normalize(word))
				pc_vec_push(&network->hosts,
					    (struct pc_static_name){ addr, pc_strdup(word) });
	}
}

static void add_own_name(struct pc_network *network, const char *text)
{
	__free char *name = pc_must(strndup(text, strcspn(text, BLANKS "\n")));

	if (!pc_host_name_normalize(name) && !pc_strings_contain(&network->own_names, name))
		pc_vec_push(&network->own_names, pc_take(name));
}

/*
 * A runtime calls its hooks before it names the container, but the file is there by then. The
 * host's own file does not count, since root in an earlier session may have written it.
 */
static int read_hostname_file(int proc, void *network)
{
	__free char *text = read_regular(proc, "/etc/hostname");

	add_own_name(network, text ?: "");
	return 0;
}

/* The name that gethostname gives to process @pid, or with 0, to us. */
static int read_hostname(struct pc_network *network, pid_t pid)
{
	__free char *path = pc_format("/proc/%d/ns/uts", pid);
	__close int home = open("/proc/thread-self/ns/uts", O_RDONLY | O_CLOEXEC);
	__close int theirs = pid && home >= 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	struct utsname system;

	if (pid && (theirs < 0 || setns(theirs, CLONE_NEWUTS)))
		return 0; /* it has ended, or is out of reach: its name then needs a rule */
	if (!uname(&system))
		add_own_name(network, system.nodename);
	if (pid && setns(home, CLONE_NEWUTS))
		return pc_fail_errno("cannot return from the UTS namespace of process %d", pid);
	return 0;
}

static int read_files(int proc, void *network)
{
	read_resolv_conf(network, proc);
	read_hosts(network, proc);
	return 0;
}

int pc_network_read(struct pc_network *network, const struct pc_mount_view *view)
{
	struct __res_state libc = { 0 };

	PC_TRY(pc_mount_view_visit(view, read_files, network));
	if (view->is_container)
		PC_TRY(pc_mount_view_visit(view, read_hostname_file, network));
	PC_TRY(read_hostname(network, view->pid));
	if (!network->resolvers.len)
		pc_vec_push(&network->resolvers, pc_addr_from_v4(htonl(INADDR_LOOPBACK)));
	pc_vec_each(addr, &network->resolvers)
		pc_addr_resolve_unspecified(addr);
	if (!pc_mount_view_is_own(view))
		return 0;
	/* libc also takes domains from LOCALDOMAIN and from the host's own name. */
	if (res_ninit(&libc))
		return pc_fail_errno("cannot read the resolver's settings");
	for (char **domain = libc.dnsrch; *domain; domain++)
		add_search_domain(network, *domain);
	res_nclose(&libc);
	return 0;
}

void pc_network_clear(struct pc_network *network)
{
	pc_vec_each(host, &network->hosts)
		free(host->name);
	free(network->hosts.items);
	free(network->resolvers.items);
	pc_strings_clear(&network->search);
	pc_strings_clear(&network->own_names);
	*network = (struct pc_network){ 0 };
}

json_t *pc_network_to_json(const struct pc_network *network)
{
	json_t *hosts = json_array();

	pc_vec_each(host, &network->hosts)
		if (json_array_size(hosts) < HOSTS_KEPT)
			json_array_append_new(hosts, json_pack("{s:s,s:s}", "addr",
							       pc_addr_format(&host->addr).text,
							       "name", host->name));
	return json_pack("{s:o,s:o,s:o,s:o}", "resolvers", pc_addrs_to_json(&network->resolvers),
			 "search", pc_json_strings(&network->search), "hosts", hosts, "own_names",
			 pc_json_strings(&network->own_names));
}

void pc_network_from_json(struct pc_network *network, const json_t *kept)
{
	struct pc_addr addr;
	json_t *item;
	size_t i;

	pc_network_clear(network);
	json_array_foreach(json_object_get(kept, "resolvers"), i, item)
		if (pc_addr_parse(json_string_value(item) ?: "", &addr))
			pc_vec_push(&network->resolvers, addr);
	json_array_foreach(json_object_get(kept, "search"), i, item)
		add_search_domain(network, json_string_value(item) ?: "");
	json_array_foreach(json_object_get(kept, "own_names"), i, item)
		add_own_name(network, json_string_value(item) ?: "");
	json_array_foreach(json_object_get(kept, "hosts"), i, item)
		if (pc_addr_parse(pc_json_string(item, "addr"), &addr))
			pc_vec_push(&network->hosts,
				    (struct pc_static_name){
					    addr, pc_strdup(pc_json_string(item, "name")) });
}

const pc_addrs *pc_network_resolvers(const struct pc_network *network,
				     const struct pc_policy *policy)
{
	return policy->resolvers.len ? &policy->resolvers : &network->resolvers;
}

static int flag_host(const struct pc_session_cgroup *cg, uint64_t owner, struct pc_addr addr,
		     uint32_t flag)
{
	struct pc_host_key key = { owner, addr };
	uint32_t flags = 0;
	int result;

	pc_addr_resolve_unspecified(&key.addr);
	result = pc_map_get(cg->instance, "hosts", &key, &flags);
	if (result && result != -ENOENT)
		return result;
	flags |= flag;
	return pc_map_put(cg->instance, "hosts", &key, &flags);
}

int pc_network_set_netns(pid_t pid, const struct pc_session_cgroup *cg, struct pc_session *settings)
{
	__vec pc_addrs own = { 0 };
	uint64_t cookie;

	PC_TRY(pc_netns_cookie(pid, &cookie));
	settings->netns = cookie;
	PC_TRY(pc_netns_addresses(pid, &own));
	pc_vec_each(addr, &own)
		PC_TRY(flag_host(cg, cg->session, *addr, PC_HOST_LOCAL));
	return 0;
}

int pc_network_grant(const struct pc_session_cgroup *cg, const struct pc_addr *addr,
		     const char *name, uint64_t duration)
{
	const char *map = duration ? "grants" : "static_grants";
	uint64_t now = duration ? pc_clock_now(CLOCK_BOOTTIME) : 0;
	struct pc_grant wanted = { now, duration ? now + duration : UINT64_MAX }, found;
	struct pc_grant_key key = { cg->session, *addr };

	wanted.name.len = strlen(name);
	memcpy(wanted.name.text, name, wanted.name.len);
	while (!pc_map_get(cg->instance, map, &key, &found))
		if (!memcmp(found.name.bytes, wanted.name.bytes, sizeof(found.name.bytes)))
			return 0;
		else if (++key.slot == PC_GRANT_SLOTS)
			return PC_GRANT_NO_SLOT;
	return pc_map_put(cg->instance, map, &key, &wanted);
}

int pc_network_install(const struct pc_network *network, const struct pc_policy *policy,
		       const struct pc_session_cgroup *cg)
{
	PC_TRY(pc_compile_rules(cg->instance, pc_session_cgroup_key(cg), policy, network));
	pc_vec_each(addr, pc_network_resolvers(network, policy))
		PC_TRY(flag_host(cg, pc_session_cgroup_key(cg), *addr, PC_HOST_RESOLVER));
	return pc_hosts_install(network, policy, cg);
}
