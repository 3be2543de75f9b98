/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Running a policy's decider, once for each held request of one session. */
#pragma once

#include "collector/collector.h"
#include "policy/policy.h"

struct pc_decider_run;

/* It starts out zeroed. */
struct pc_deciders {
	const struct pc_approvals *approvals; /* NULL if there is no decider */
	uid_t uid;
	gid_t gid;
	PC_VEC(struct pc_decider_run) runs;
};

/* Fails if the decider could not be run. Borrows @approvals. */
int pc_deciders_init(struct pc_deciders *deciders, const struct pc_approvals *approvals);

/* Kills those that still run. */
void pc_deciders_clear(struct pc_deciders *deciders);

/* Call often. It starts one for each new request, and passes on what those that have ended say. */
void pc_deciders_tend(struct pc_deciders *deciders, const char *state_dir, uint64_t session,
		      struct pc_store *store, struct pc_collector *collector);
