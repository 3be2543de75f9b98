/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The settings that deny a file operation, which only the security hooks can enforce. */
#pragma once

#include "policy/policy.h"

/* Each fails, with the place in the policy, if the fsnotify back end cannot enforce it. */
int pc_denials_check_volume(const struct pc_policy *policy, const struct pc_policy_volume *volume);
int pc_denials_check_secret(const struct pc_policy *policy, const struct pc_policy_secret *secret);

/*
 * Appends a line for each that `run` would refuse here. Nothing stays loaded. The kernel tells only
 * root what it allows, so for others this goes by PORTCULLIS_FILE_BACKEND alone.
 */
void pc_denials_warn(const struct pc_policy *policy, pc_strings *warnings);
