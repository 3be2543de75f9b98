/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include "policy/policy.h"

/* A copy that shares nothing with @policy. */
struct pc_policy *pc_policy_copy(const struct pc_policy *policy);
