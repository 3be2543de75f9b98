/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Who made each name in a directory. The name is work->file.place, and both overwrite the subject.
 */
#pragma once

#include "file/volume_lookup.h"

/* pc_label_prepare for the directory. */
int pc_names_prepare(struct pc_work *work);

int pc_names_add(struct pc_work *work);

/* With @if_same, a name that has since been given to another file stays, as in an exchange. */
int pc_names_remove(struct pc_work *work, __u32 if_same);

/* Removes an entry of the directory that is the subject, if @child is 0 or the entry's. */
int pc_names_drop(struct pc_work *work, __u64 slot, __u64 child);

/* Gives such an entry to work->file.who. */
int pc_names_put(struct pc_work *work, __u64 slot);
