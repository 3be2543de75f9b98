/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include "core/session.h"

/* Describes the current task in work->task. Uses work->path. */
pc_void pc_task_describe(struct pc_work *work);

/* The same in @info too, unless that does already. */
pc_void pc_task_refresh(struct pc_work *work, struct pc_task_info *info);
