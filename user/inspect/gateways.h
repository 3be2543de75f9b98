/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Starting and ending a session's gateways, one in each of its network namespaces. A gateway is
 * nobody's child. It keeps a FIFO open, by which any portcullis process can tell that it lives, and
 * ask it to end. Call these with PC_LOCK_CHANGE, or before the session has begun.
 */
#pragma once

#include "cgroup/session_cgroup.h"

/*
 * Starts one in the namespace of process @pid, or with 0 in ours, unless one runs there. It does
 * nothing for a session that has no plan.
 */
int pc_gateway_start(const struct pc_session_cgroup *cg, pid_t pid);

/* The same for each namespace that the session has. */
int pc_gateways_start_all(const struct pc_session_cgroup *cg);

/*
 * Ends those whose containers have gone, and forgets those that have died. Returns how many have
 * died, and sets @lacks_any if pc_gateways_start_all is due.
 */
int pc_gateways_look(const struct pc_instance *instance, uint64_t session, bool *lacks_any);

/* Ends all, once they have reported what they were doing. Returns how many could not. */
int pc_gateways_stop(const struct pc_instance *instance, uint64_t session);
