/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Recorded jobs under another policy, which is judged as if it were enforced. */
#pragma once

#include "policy/policy.h"
#include "replay/jobs.h"

/*
 * Gets {session, session_id, node, started, broken, tainted, denials, more_denials, gaps} for one
 * job. A denial is {what, programs, reason, after_taint}. All text is escaped for a terminal.
 */
typedef void pc_outcome_visitor(json_t *outcome, void *context);

int pc_replay(struct pc_jobs *jobs, const struct pc_policy *policy, pc_outcome_visitor *visit,
	      void *context);
