/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Paths, built from the end. One that does not fit keeps its end, and `done` stays false. */
#pragma once

#include <linux/limits.h>

#include "core/session.h"

#define PC_DEPTH_MAX 3072 /* how far up a walk goes; a whole path has at most 2,048 levels */

#define pc_begins_with(text, literal) (!bpf_strncmp(text, sizeof(literal) - 1, literal))
#define pc_equals(text, literal) (!bpf_strncmp(text, sizeof(literal), literal))

/* The absolute path of a struct file in its own mount namespace, in at most @room bytes. */
pc_void pc_path_of_file(struct pc_path *path, __u64 file, __u32 room);

static __always_inline void pc_path_begin(struct pc_path *path, __u32 room)
{
	path->start = PC_PART_MAX;
	path->room = room;
	path->done = false;
}

/* Puts a slash and a name in front. */
static __always_inline bool pc_path_prepend(struct pc_path *path, const void *name, __u32 len)
{
	if (len >= path->room || len > NAME_MAX)
		return false;
	path->room -= len + 1;
	path->start -= len + 1;
	path->text[pc_index(path->start, PC_PART_MAX)] = '/';
	bpf_probe_read_kernel(&path->text[pc_index(path->start + 1, PC_PART_MAX)],
			      pc_cap(len, NAME_MAX), name);
	return true;
}

/* One step of a walk. Under a concurrent rename, that gives the old path or the new one. */
static __always_inline long pc_path_climb(struct pc_path *path, struct dentry *dentry)
{
	struct dentry *parent = PC_READ(dentry, d_parent);

	if (!pc_path_prepend(path, PC_READ(dentry, d_name.name), PC_READ(dentry, d_name.len)))
		return PC_STOP;
	path->dentry = (__u64)parent;
	path->done = parent == dentry; /* in no directory, like a memfd */
	return pc_stop_if(path->done);
}

static __always_inline __u32 pc_path_len(const struct pc_path *path)
{
	return PC_PART_MAX - path->start;
}

static __always_inline const char *pc_path_text(const struct pc_path *path)
{
	return &path->text[pc_index(path->start, PC_PART_MAX)];
}
