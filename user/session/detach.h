/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Ending a session that has no `run`, at someone's word. */
#pragma once

#include "session/host.h"
#include "store/sessions.h"

/* Releases a cgroup that was attached, or ends a job with all that still runs in it. */
int pc_detach(struct pc_host *host, const struct pc_session_row *row);

/* The same for one that is pinned and that the store does not know. */
int pc_detach_unrecorded(struct pc_instance *instance, uint64_t id);
