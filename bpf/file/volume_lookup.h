/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which volume a place is in, and the events about it. These work on work->file.place. */
#pragma once

#include "core/event.h"
#include "core/path.h"
#include "file/inode.h"

/* Claims a workspace for @place, if that is on a filesystem that the session traces. */
static __always_inline struct pc_work *pc_file_claim(const struct pc_session *session,
						     const struct pc_place *place)
{
	struct pc_traced_fs *fs =
		pc_traced_fs_of(session, place->inode ?: pc_inode_at(place->dentry));
	struct pc_work *work = fs ? pc_work_claim(session) : NULL;

	if (work) {
		work->file.fs = *fs;
		work->file.place = *place;
		work->file.opened_gap = false;
		work->file.error = 0;
	}
	return work;
}

/*
 * Sets work->file.lookup and its volume, and reads the place's inode into work->file.stat. Returns
 * whether it is in a volume, by its path or by its label.
 */
bool pc_volume_lookup(struct pc_work *work);

/* Puts the place's path in work->path. */
static __always_inline void pc_volume_build_path(struct pc_work *work)
{
	pc_path_below(&work->path, &work->file.place, work->file.lookup.top);
}

/* The same, and describes the current task, as events need both. */
static __always_inline void pc_file_describe(struct pc_work *work)
{
	pc_task_describe(work);
	pc_volume_build_path(work);
}

/* These take the path from work->path. */
bool pc_volume_ignores(struct pc_work *work);
pc_void pc_file_begin_event(struct pc_work *work, enum pc_event_type type, __u32 op);

static __always_inline void pc_file_add_path(struct pc_work *work, const enum pc_part part)
{
	if (!work->path.done)
		work->event.flags |= PC_EVENT_CUT(part);
	pc_event_append(work, part, pc_path_text(&work->path), pc_path_len(&work->path));
}
