/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include <stdbool.h>

/*
 * Gives up, for the agent and all that it starts, every capability that they have no use for. Only
 * a decider takes a change of user.
 */
int pc_privileges_drop(bool changes_users);
