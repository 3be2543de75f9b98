/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Unix sockets of daemons outside the session. A resolver daemon, D-Bus or a container engine would
 * act for the session with none of its limits, and so might any other, so all are closed but a few.
 */
#pragma once

#include "cgroup/session_cgroup.h"

struct pc_unix_socket {
	int fd;
	dev_t device;
	ino_t inode;
};

/* Those that stay open. */
typedef PC_VEC(struct pc_unix_socket) pc_unix_sockets;

/* Adds the few, and @wanted. */
void pc_unix_sockets_find(pc_unix_sockets *sockets, const pc_strings *wanted);

/* Returns whether there is a socket at @path. */
bool pc_unix_sockets_add(pc_unix_sockets *sockets, const char *path);
void pc_unix_sockets_clear(pc_unix_sockets *sockets);

/* Tells the kernel of them. */
int pc_unix_sockets_leave_open(const pc_unix_sockets *sockets, const struct pc_session_cgroup *cg);

/* Appends the paths of all other sockets that are to be found now. */
int pc_unix_sockets_list_others(const pc_unix_sockets *sockets, pc_strings *others);
