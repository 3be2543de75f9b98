/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Stopping sessions, at a person's word or a policy's. It needs only the kernel. */
#pragma once

#include "loader/instance.h"
#include "pc/event.h"

/* Fails with -ENOENT if the session has ended. A caller that is in it is frozen or killed too. */
int pc_stop(const struct pc_instance *instance, uint64_t session, enum pc_intervention what);

/* Waits until all its processes have followed. */
int pc_stop_await(const struct pc_instance *instance, uint64_t session, enum pc_intervention what,
		  int64_t deadline);
