/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Files that have no label yet. These work on work->file.stat, in the volume that it was looked up
 * in.
 */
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
 * Gives a file that is not placed yet a label, and returns whether it has. A @directory of 0 says
 * that all in it is this session's; otherwise what it inherits goes into the label.
 */
bool pc_label_adopt(struct pc_work *work, __u64 directory);

/* The same, but gives the head or NULL, and is quick if that is there already. */
static __always_inline struct pc_label *pc_label_ensure(struct pc_work *work, __u64 directory)
{
	bool in_volume = work->file.lookup.root && !work->file.lookup.outside;
	struct pc_label *head = pc_label_head(work);

	if (!head || (in_volume && !pc_label_is_placed(head)))
		return pc_label_adopt(work, directory) ? pc_label_head(work) : NULL;
	if (in_volume && work->file.volume.volume_id)
		head->volume_id = work->file.volume.volume_id;
	return head;
}
