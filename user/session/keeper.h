/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A keeper is the process that stays behind for a session with no `run` of its own. It holds what
 * file tracing needs held, and starts a gateway again that has died. Where no agent runs, it
 * collects the events and notices the session's end. It is not the agent, so that replacing the
 * agent changes nothing for a session.
 */
#pragma once

#include "session/session.h"

struct pc_keeper {
	struct pc_host host;
	struct pc_live_session session;
	uint64_t id;
	int lock; /* -1 until the work has a policy of its own to keep */
};

/* Sets `id`. */
typedef int pc_keeper_work(struct pc_keeper *keeper, const void *context);

/* Does @work in a new process, which may then stay. Call it with no store open. */
int pc_keeper_run(pc_keeper_work *work, const void *context, uint64_t *id);

/* For the work to call once it has the cgroup, before the policy takes effect. */
int pc_keeper_claim(struct pc_keeper *keeper);
