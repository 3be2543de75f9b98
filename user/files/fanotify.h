/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The fsnotify tracepoint fires only on filesystems that someone watches. A fanotify mark with
 * nothing but an ignore mask counts as watching and queues no event. It lasts while a process holds
 * its group, so every session's owner or keeper holds one; they share it, as root may have only
 * 128.
 */
#pragma once

#include "cgroup/session_cgroup.h"

struct pc_fanotify {
	int groups[2]; /* with file handles, and without for filesystems that have none */
};

#define PC_FANOTIFY_INIT       \
	{                      \
		{              \
			-1, -1 \
		}              \
	}

/* Watches the filesystem of @fd. Returns 1 if `attr` events will be missing on it. */
int pc_fanotify_add(struct pc_fanotify *fanotify, const struct pc_session_cgroup *cg, int fd);
void pc_fanotify_clear(struct pc_fanotify *fanotify);
