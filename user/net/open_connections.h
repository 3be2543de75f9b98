/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Connections from before an attach. The kernel did not see the answers that led to them, so the
 * allowed names are looked up now, and grant what they resolve to.
 */
#pragma once

#include "net/network.h"

/* @pid is a process in the session's network namespace. */
int pc_open_connections_grant(const struct pc_network *network, const struct pc_policy *policy,
			      const struct pc_session_cgroup *cg, pid_t pid);
