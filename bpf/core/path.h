/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Paths, built from the end. One that does not fit keeps its end, and `done` stays false. */
#pragma once

#include "core/session.h"

#define PC_DEPTH_MAX 3072 /* how far up a walk goes; a whole path has at most 2,048 levels */

#define pc_begins_with(text, literal) (!bpf_strncmp(text, sizeof(literal) - 1, literal))
#define pc_equals(text, literal) (!bpf_strncmp(text, sizeof(literal), literal))

/* The absolute path of a struct file in its own mount namespace, in at most @room bytes. */
pc_void pc_path_of_file(struct pc_path *path, __u64 file, __u32 room);

/* The path of @place below the dentry @root, with no leading slash. */
pc_void pc_path_below(struct pc_path *path, const struct pc_place *place, __u64 root);

static __always_inline __u32 pc_path_len(const struct pc_path *path)
{
	return PC_PART_MAX - path->start;
}

static __always_inline const char *pc_path_text(const struct pc_path *path)
{
	return &path->text[pc_index(path->start, PC_PART_MAX)];
}
