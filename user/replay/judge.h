/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a policy would have made of a job's calls. A call with an `after` is a tainted session's. */
#pragma once

#include "replay/calls.h"

typedef void pc_denial_visitor(const struct pc_call *call, const char *why, void *context);

void pc_judge_calls(const struct pc_policy *policy, const struct pc_calls *calls,
		    pc_denial_visitor *visit, void *context);

/* Adds a gap to the job wherever the policy's request rules need more than was recorded. */
void pc_judge_request_gaps(const struct pc_policy *policy, const struct pc_calls *calls);
