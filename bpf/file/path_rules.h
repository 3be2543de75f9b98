/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The rules under a volume's `paths`, and the rest of its pc_sharing. */
#pragma once

#include "file/volume_lookup.h"

/* Whether what is at a place decides what the paths below it lead to. */
enum pc_reach {
	PC_REACH_ITSELF,
	PC_REACH_BELOW, /* a symlink, or a directory that is being renamed */
};

/*
 * Call after pc_volume_lookup. Sets work->file.sharing, and puts the policy of the first rule that
 * matches the place in work->file.volume. It may leave the place's path in work->path.
 */
pc_void pc_path_rules_apply(struct pc_work *work, enum pc_reach reach);

/* For the file at @inode, when it gets or loses a name. */
static __always_inline enum pc_reach pc_reach_of(__u64 inode)
{
	__u32 type = BPF_CORE_READ((struct inode *)inode, i_mode) & S_IFMT;

	return type == S_IFDIR || type == S_IFLNK ? PC_REACH_BELOW : PC_REACH_ITSELF;
}
