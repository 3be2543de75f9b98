/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include "policy/config.h"
#include "policy/reader.h"

/*
 * Prints a failure itself, with no prefix, so that the line begins with its place as editors
 * expect.
 */
static inline bool pc_cli_load_policy(const char *path, struct pc_policy **policy)
{
	__config struct pc_config *config = NULL;

	if (!pc_policy_load(path, policy))
		return true;
	pc_say_plain(pc_error_message());
	if (!pc_config_load(path, &config))
		pc_say("this is a config, not a policy; check it with 'portcullis agent --check --config'");
	return false;
}
