/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Unix sockets of daemons outside the session. A resolver daemon, D-Bus or a container engine would
 * act for the session with none of its limits, and so might any other, so all are closed but a few.
 */
#pragma once

#include "cgroup/session_cgroup.h"

struct pc_helper {
	int fd;
	dev_t device;
	ino_t inode;
};

/* Those that stay open. */
typedef PC_VEC(struct pc_helper) pc_helpers;

/* Adds the few, and @wanted. */
void pc_helpers_find(pc_helpers *helpers, const pc_strings *wanted);

/* Returns whether there is a socket at @path. */
bool pc_helpers_add(pc_helpers *helpers, const char *path);
void pc_helpers_clear(pc_helpers *helpers);

/* Tells the kernel of them. */
int pc_helpers_leave_open(const pc_helpers *helpers, const struct pc_enclosure *enclosure);

/* Appends the paths of all other sockets that are to be found now. */
int pc_helpers_list_others(const pc_helpers *helpers, pc_strings *others);
