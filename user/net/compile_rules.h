/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Turns a policy's rules into the kernel's tables: a tree of names, a trie of prefixes, and chains.
 */
#pragma once

#include "loader/instance.h"
#include "net/network.h"

/*
 * Rules are numbered from 1 in the order of pc_policy_to_json: allow, then deny, then proxies.
 * @key is the policy key.
 */
int pc_compile_rules(const struct pc_instance *instance, uint64_t key,
		     const struct pc_policy *policy, const struct pc_network *network);
