/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The layer of `write: private`: an overlay whose upper half is a tmpfs. Nothing but its mounts
 * holds it, so it goes with the session's mount namespaces, however the session ends.
 */
#pragma once

#include "sys/mount_view.h"
#include "sys/mounts.h"

struct pc_overlay {
	const char *device, *inside; /* the lower directory, as in pc_mount_path_to */
	uint64_t size;
};

/* These return a mount that is attached nowhere. @view is one that has the lower directory. */
int pc_overlay_create(const struct pc_overlay *overlay, const struct pc_mount_view *view);

/* One that process @holder has mounted already, or -ENOENT. */
int pc_overlay_borrow(const struct pc_overlay *overlay, pid_t holder);

/* Leaves the mount @fd with process @holder, in its own /dev. */
int pc_overlay_leave_with(const struct pc_overlay *overlay, int fd, pid_t holder);

bool pc_mount_is_private_overlay(const struct pc_mount *mount);
