/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Files that have no label yet. These work on work->file.subject, in the volume at its site. */
#pragma once

#include "file/label.h"

/* Fills in work->file.origin. @directory is the dentry that holds the subject. */
int pc_origin_find(struct pc_work *work, __u64 directory);

/* Makes those who moved in a tree above the subject its own writers. */
int pc_origin_inherit(struct pc_work *work, __u64 directory);

/*
 * Sees that the subject has a label, and returns whether it has. A @directory of 0 says that all in
 * it is this session's; otherwise its origin goes into the label.
 */
int pc_origin_adopt(struct pc_work *work, __u64 directory);
