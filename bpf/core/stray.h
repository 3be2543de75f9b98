/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Cgroups that a session has made outside itself; see stray.bpf.c. */
#pragma once

#include "core/event.h"

/* Reports the task's cgroup if it is one, and has not been reported. */
pc_void pc_stray_report(__u64 task);
