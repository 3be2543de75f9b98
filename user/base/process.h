/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Facts about processes, from /proc. */
#pragma once

#include "base/memory.h"

struct pc_process_stat {
	char comm[64];
	pid_t parent;
	uint64_t started; /* with the pid and the boot's id, this names a process for good */
};

/* Fails if there is no such process, or only its zombie. */
int pc_process_stat(pid_t pid, struct pc_process_stat *stat);

const char *pc_boot_id(void);
