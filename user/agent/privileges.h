/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

/* Gives up, for the agent and all that it starts, every capability that they have no use for. */
int pc_privileges_drop(void);
