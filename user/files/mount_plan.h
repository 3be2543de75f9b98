/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which parts of a session's volumes need a mount of their own; see sys/volume_mounts.h. */
#pragma once

#include "files/roots.h"

/* `write: private` always takes mounts, and `write: deny` does where no hook can refuse a write. */
bool pc_volume_needs_mounts(const struct pc_policy *policy, const struct pc_policy_volume *volume,
			    enum pc_file_backend backend);

/*
 * Fails, with the place in the policy, if a rule in `paths` has a pattern that no mount can cover.
 */
int pc_mount_plan_check(const struct pc_policy_volume *volume);

/* Sets @plan, or leaves it at NULL if no mount is needed. */
int pc_mount_plan_make(const struct pc_roots *roots, const struct pc_policy *policy,
		       enum pc_file_backend backend, json_t **plan);

/* For a session whose mounts we cannot change: fails unless they are as @plan wants them. */
int pc_mount_plan_check_is_met(const json_t *plan, const struct pc_roots *roots, const char *kind);
