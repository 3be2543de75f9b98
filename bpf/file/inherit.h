/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Files that have no label yet. These work on work->file.stat, in the volume that it was looked up
 * in. */
#pragma once

#include "file/label.h"

/* A file that was labelled through a name outside the volumes has yet to inherit in its own. */
static __always_inline bool pc_label_is_placed(const struct pc_label *head)
{
	return head && head->volume_id;
}

/* Fills in work->file.inherited. @directory is the dentry that holds the file. */
pc_void pc_inherit_find(struct pc_work *work, __u64 directory);

/* Makes those who moved in a tree above the file its own writers. */
pc_void pc_inherit_writers(struct pc_work *work, __u64 directory);

/*
 * Sees that the file has a label, and returns whether it has. A @directory of 0 says that all in
 * it is this session's; otherwise what it inherits goes into the label.
 */
bool pc_label_ensure(struct pc_work *work, __u64 directory);
