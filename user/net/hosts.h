/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Names that no resolver is asked about: those in /etc/hosts, and `localhost` with all below it. */
#pragma once

#include "net/network.h"
#include "policy/explain.h"

/* Warns of allow rules that have no effect, given these names and the machine's own. */
void pc_hosts_warn(const struct pc_network *network, const struct pc_policy *policy);

/* Tells the kernel where those of them lead that the policy has rules for. */
int pc_hosts_install(const struct pc_network *network, const struct pc_policy *policy,
		     const struct pc_session_cgroup *cg);

/*
 * The verdict for a session that has looked nothing up yet. Such a name is judged at its addresses,
 * and an address with its names. @own are the further addresses that `loopback` covers.
 */
struct pc_explanation pc_hosts_explain(const struct pc_network *network, const pc_addrs *own,
				       const struct pc_policy *policy,
				       const struct pc_target *target);
