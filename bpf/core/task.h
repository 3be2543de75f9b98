/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include "core/session.h"

/* Describes the current task in work->actor. Uses work->path. */
int pc_actor_of_current(struct pc_work *work);

/* The same in @actor too, unless that does already. */
int pc_actor_refresh(struct pc_work *work, struct pc_actor *actor);
