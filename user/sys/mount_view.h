/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Looking at the filesystem as another process sees it, so that no link in it leads out of its
 * root.
 */
#pragma once

#include "base/memory.h"

struct pc_mount_view {
	pid_t pid;	  /* 0: our own */
	const char *root; /* what is to become its root, if that is still ours; may be NULL */
	bool is_container;
	const char *pod_volumes; /* where the kubelet mounts a pod's volumes, or NULL */
};

/* @proc is open on our own /proc. Nothing may be loaded or executed meanwhile. */
typedef int pc_mount_view_visitor(int proc, void *context);

bool pc_mount_view_is_own(const struct pc_mount_view *view);
int pc_mount_view_visit(const struct pc_mount_view *view, pc_mount_view_visitor *visit,
			void *context);

/* The same in a copy of its mount namespace, which goes afterwards with all that was mounted. */
int pc_mount_view_visit_copy(const struct pc_mount_view *view, pc_mount_view_visitor *visit,
			     void *context);
