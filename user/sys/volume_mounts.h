/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The mounts that make volumes read-only or private, in a session's own mount namespace.
 *
 * A plan is an array of places, each {volume, device, inside, write, size}. `device` and `inside`
 * are as in pc_mount_path_to, and `write` is a policy's word. The innermost place decides for a
 * file.
 */
#pragma once

#include "base/json.h"
#include "sys/mount_view.h"

struct pc_mount_target {
	struct pc_mount_view view; /* with no pid, ours, which we have just unshared */
	pid_t holder;	/* a process of the session whose private layers it is to share */
	bool is_in_pod; /* the holder is the sandbox, and keeps new layers for the others */
	/* An overlay acts with the capabilities of its maker, and the host agent has too few. */
	bool is_by_agent;
};

/*
 * Covers every path that leads to one of the places. It leaves alone what is covered already, and
 * never changes another namespace. @plan may be NULL.
 */
int pc_volume_mounts_make(const json_t *plan, const struct pc_mount_target *target);
