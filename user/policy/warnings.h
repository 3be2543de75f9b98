/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What is valid in a policy but probably not meant. */
#pragma once

#include "policy/policy.h"

/* Appends one line for each, with its place. */
void pc_policy_warnings(const struct pc_policy *policy, pc_strings *warnings);

/* Only those about rules that would not be enforced as they are written. */
void pc_policy_idle_warnings(const struct pc_policy *policy, pc_strings *warnings);
