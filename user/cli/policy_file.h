/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include "policy/reader.h"

/*
 * Prints a failure itself, with no prefix, so that the line begins with its place as editors
 * expect.
 */
static inline bool pc_cli_load_policy(const char *path, struct pc_policy **policy)
{
	if (!pc_policy_load(path, policy))
		return true;
	pc_say_plain(pc_error_message());
	return false;
}
