/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A session's own view of the mounts. It follows the host's later mounts, and changes none of them.
 */
#pragma once

#include "base/memory.h"

int pc_mount_ns_enter(void);

/*
 * After this, the caller is in a new cgroup namespace too, cgroup filesystems show only its own
 * subtree, the kernel's controls are read-only, and bpffs, @hidden and @sockets are covered.
 * With @spare_proc, a copy of /proc as it was lies beneath the cover of the last of @hidden.
 */
int pc_mount_ns_protect(const pc_strings *hidden, const pc_strings *sockets, bool spare_proc);

/* Keeps the directories above @paths from being renamed. @hidden is one that has been hidden so. */
int pc_mount_ns_fix_in_place(const pc_strings *paths, const char *hidden);

/* Keeps the links on @path from being removed, with a mount on each. Appends where they lie. */
int pc_mount_ns_fix_links(const char *path, pc_strings *links);
