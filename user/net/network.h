/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The network as a session will find it: resolvers, search list, own addresses and /etc/hosts. */
#pragma once

#include "cgroup/session_cgroup.h"
#include "policy/policy.h"
#include "sys/mount_view.h"

struct pc_static_name {
	struct pc_addr addr;
	char *name;
};

struct pc_network {
	pc_addrs resolvers;
	pc_strings search;
	PC_VEC(struct pc_static_name) hosts;
	pc_strings own_names; /* of the machine or container */
};

/* Reads resolv.conf as libc does, /etc/hosts, and the host's name. */
int pc_network_read(struct pc_network *network, const struct pc_mount_view *view);
void pc_network_clear(struct pc_network *network);

/* A session may change those files once it runs, so a reload takes what was kept of them. */
json_t *pc_network_to_json(const struct pc_network *network);
void pc_network_from_json(struct pc_network *network, const json_t *kept);

/* The policy's resolvers, if it has any, replace those in the file. */
const pc_addrs *pc_network_resolvers(const struct pc_network *network,
				     const struct pc_policy *policy);

/* Writes the policy's rules to the kernel, and the names and resolvers that go with them. */
int pc_network_install(const struct pc_network *network, const struct pc_policy *policy,
		       const struct pc_session_cgroup *cg);

/* Makes the network namespace of process @pid, or with 0 our own, the session's. */
int pc_network_set_netns(pid_t pid, const struct pc_session_cgroup *cg,
			 struct pc_session *settings);

#define PC_GRANT_NO_SLOT 1

/*
 * Says that @name led to @addr, for so many nanoseconds; with 0, for good. Returns PC_GRANT_NO_SLOT
 * if the address has all the names that it can hold.
 */
int pc_network_grant(const struct pc_session_cgroup *cg, const struct pc_addr *addr,
		     const char *name, uint64_t duration);
