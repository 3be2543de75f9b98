/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include "pc/event.h"

/* The process behind an event. Sockets carry one, since packets also leave from softirq. */
struct pc_task_info {
	struct pc_process process;
	__u16 exe_len;
	bool exe_cut;
	__u32 exec_id;
	__u32 child_cgroup; /* of an attached session: the child cgroup that it is in, or 0 */
	char exe[PC_EXE_MAX];
};
