/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which volume a place is in, and the events about it. These work on work->file.place. */
#pragma once

#include "core/event.h"
#include "core/path.h"
#include "file/inode.h"

/*
 * A session shapes the trees that its hooks walk, and they run with preemption off. So no walk is
 * longer than PC_DEPTH_MAX, and walks within walks stop once the run has taken this many steps.
 */
#define PC_STEPS_MAX 8192

static __always_inline struct pc_traced_fs *pc_traced_fs_at(const struct pc_session *session,
							    const struct pc_place *place)
{
	return place->dev ? pc_traced_fs_on(session, place->dev) :
			    pc_traced_fs_of(session, place->inode ?: pc_inode_at(place->dentry));
}

/*
 * Claims a workspace for @place, if that is on a filesystem that the session traces. For what to do
 * without one, see file/unjudged.h.
 */
static __always_inline struct pc_work *pc_file_claim(const struct pc_session *session,
						     const struct pc_place *place)
{
	struct pc_traced_fs *fs = pc_traced_fs_at(session, place);
	struct pc_work *work = fs ? pc_work_claim(session) : NULL;

	if (work) {
		work->file.fs = *fs;
		work->file.place = *place;
		work->file.opened_gap = false;
		work->file.error = 0;
		work->file.steps = 0;
	}
	return work;
}

/*
 * Sets work->file.lookup and its volume, and reads the place's inode into work->file.stat. Returns
 * whether it is in a volume, by its path or by its label.
 */
bool pc_volume_lookup(struct pc_work *work);

/* Sets the volume of work->file.lookup.root. Returns whether the session has one there. */
static __always_inline bool pc_volume_load(struct pc_work *work)
{
	struct pc_id_key key = { pc_policy_key(&work->session), work->file.lookup.root };
	struct pc_volume *volume = bpf_map_lookup_elem(&file_volumes, &key);

	work->file.lookup.rule = work->file.lookup.root;
	work->file.sharing = (struct pc_sharing){ 0 };
	if (volume)
		work->file.volume = *volume;
	else
		work->file.lookup.root = 0;
	return volume != NULL;
}

/*
 * Call after pc_volume_lookup. If the place is in no volume, but its name is that of a volume's own
 * directory or of one above it, the place becomes that volume's top. Returns whether it has.
 */
bool pc_volume_enter_from_above(struct pc_work *work);

/*
 * Call after pc_volume_lookup, for a file that is being written. Nothing tells where its other
 * names are, so if it has any, it can be labelled as if one were in a volume. Returns whether so.
 */
static __always_inline bool pc_volume_may_hold_link(struct pc_work *work)
{
	struct pc_file_work *file = &work->file;

	file->lookup.linked = !file->lookup.root && file->fs.number && file->stat.type == S_IFREG &&
			      pc_has_other_names(&file->place);
	return file->lookup.linked;
}

/* Two places that are both too deep to follow need not be in one volume. */
static __always_inline bool pc_is_same_root(__u32 one, __u32 other)
{
	return one == other && one != PC_ROOT_UNKNOWN;
}

/* Puts the place's path in work->path. */
static __always_inline void pc_volume_build_path(struct pc_work *work)
{
	if (!pc_is_url(&work->file))
		pc_path_below(&work->path, &work->file.place, work->file.lookup.top);
}

/* The same, and describes the current task, as events need both. */
static __always_inline void pc_file_describe(struct pc_work *work)
{
	if (!pc_is_url(&work->file))
		pc_task_describe(work);
	pc_volume_build_path(work);
}

/*
 * Whether the @patterns of a root or a path rule cover work->path. This leaves work->file.glob as
 * it is after a slash that follows the path.
 */
bool pc_volume_match_path(struct pc_work *work, __u32 patterns);

/* These take the path from work->path too. */
static __always_inline bool pc_volume_ignores(struct pc_work *work)
{
	work->file.ignores_below = 0;
	return work->file.volume.ignore && !work->file.lookup.outside &&
	       pc_volume_match_path(work, work->file.lookup.root);
}

pc_void pc_file_begin_event(struct pc_work *work, enum pc_event_type type, __u32 op);

static __always_inline void pc_file_add_path(struct pc_work *work, const enum pc_part part)
{
	if (!work->path.done)
		work->event.flags |= PC_EVENT_CUT(part);
	pc_event_append(work, part, pc_path_text(&work->path), pc_path_len(&work->path));
}
