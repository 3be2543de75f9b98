/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Ending the sessions that have no `run` to do it, and clearing up after those that have ended. */
#pragma once

#include "session/host.h"

/*
 * Ends each session that is over: its command or its job's owner is gone, its container has
 * ended, or its cgroup has been removed. Until then it stays under its policy. Failures are only
 * told.
 */
void pc_sweep(struct pc_host *host);
void pc_sweep_session(struct pc_host *host, uint64_t id);

/* Leaves to an agent, if one runs, all but the sessions that may have left files without labels. */
void pc_sweep_before_start(struct pc_host *host);
