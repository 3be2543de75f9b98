/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Who made each name in a directory. The name is work->file.place, and these overwrite
 * work->file.stat.
 */
#pragma once

#include "file/volume_lookup.h"

/* pc_label_prepare for the directory. */
pc_void pc_dir_entry_prepare(struct pc_work *work);

pc_void pc_dir_entry_add(struct pc_work *work);

/* With @if_same, a name that has since been given to another file stays, as in an exchange. */
pc_void pc_dir_entry_remove(struct pc_work *work, bool if_same);

/* Removes an entry of the directory in work->file.stat, if @child is 0 or the entry's. */
pc_void pc_dir_entry_drop(struct pc_work *work, __u64 slot, __u64 child);

/* Gives such an entry to work->file.who. */
pc_void pc_dir_entry_put(struct pc_work *work, struct pc_label *head, __u64 slot);
