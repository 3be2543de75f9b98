/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which policy `run` uses: the one from its options, or the one that a config chooses. */
#pragma once

#include "cli/policy_options.h"
#include "policy/config.h"

/*
 * @config and @labels may be NULL. Sets @details, which the session's row keeps for a reload, only
 * with a config. Returns as a command does. Free the policy after a failure too.
 */
int pc_run_choose_policy(const struct pc_policy_options *options, const char *config,
			 json_t *labels, struct pc_choice *choice, json_t **details);
