/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The network as a session will find it: resolvers, search list, own addresses and /etc/hosts. */
#pragma once

#include "kernel/enclosure.h"
#include "policy/policy.h"

struct pc_network {
	pc_addrs resolvers;
	pc_strings search;
};

/* Reads resolv.conf as libc does. The policy's resolvers, if it has any, replace those in it. */
int pc_network_read(struct pc_network *network, const struct pc_policy *policy);
void pc_network_clear(struct pc_network *network);

/* Writes all of it, and the policy's rules, to the kernel. */
int pc_network_install(const struct pc_network *network, const struct pc_policy *policy,
		       const struct pc_enclosure *enclosure);
