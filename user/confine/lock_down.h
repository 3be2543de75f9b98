/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Keeping root in a CI job from undoing its policy; see bpf/core/lock_down.bpf.c. */
#pragma once

#include "cgroup/session_cgroup.h"

/* Call before any process is in the session. A machine has one such session at a time. */
int pc_lock_down(const struct pc_session_cgroup *cg);

/* Sets @id to that of the live session that is locked down, or to 0. */
int pc_locked_session(const struct pc_instance *instance, uint64_t *id);
