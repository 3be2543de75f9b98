/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Labels of what lies behind a URL. No hook sees the server, and requests overtake each other on
 * their way there and back. Three rules keep a reader from outrunning a label all the same:
 *
 *   1. A change is labelled before it is forwarded, and its writer counts while it is under way.
 *   2. A change takes away only the labels that were settled before it began.
 *   3. A label that is taken away still counts for a read that had begun by then.
 */
#pragma once

#include "file/label.h"
#include "file/volume_lookup.h"

static __always_inline bool pc_url_has(const struct pc_work *work, __u32 flags)
{
	return work->url.request.flags & flags;
}

static __always_inline struct pc_object pc_url_object(const struct pc_work *work,
						      const struct pc_url_path *path, __u64 level,
						      enum pc_url_object kind)
{
	return (struct pc_object){ path->hashes[pc_index(level, PC_URL_LEVELS)],
				   work->file.fs.number, kind };
}

/* Makes one of the objects on the way to the target the one that labels are looked for in. */
static __always_inline void pc_url_select(struct pc_work *work, __u64 level,
					  enum pc_url_object kind)
{
	work->file.stat.object = pc_url_object(work, &work->url.request.target, level, kind);
	work->file.stat.type = kind >= PC_URL_OF_NAMES ? S_IFDIR : S_IFREG;
}

/* The same for events, which name the target itself. */
static __always_inline void pc_url_select_target(struct pc_work *work, bool is_directory)
{
	pc_url_select(work, work->url.request.target.depth, PC_URL_OF_CONTENT);
	work->file.stat.type = is_directory ? S_IFDIR : S_IFREG;
}

static __always_inline bool pc_url_label_counts(const struct pc_work *work,
						const struct pc_label *label)
{
	return label->writer &&
	       (pc_label_is_active(label) || label->version >= work->url.request.since);
}

/* Makes one of the writers on other nodes work->file.who. */
static __always_inline bool pc_url_load_fleet_writer(struct pc_work *work, __u32 index)
{
	return !bpf_probe_read_user(&work->file.who, sizeof(work->file.who),
				    (const struct pc_label *)work->url.request.fleet.writers +
					    index);
}

/* These return 0 or -errno. */
int pc_url_read(struct pc_work *work);
int pc_url_prepare(struct pc_work *work);
int pc_url_finish(struct pc_work *work);

/* Adds this session's entries for the target's name and for the directories above it. */
pc_void pc_url_add_names(struct pc_work *work);

/* Takes back those that this request added, for a change that the server has refused. */
pc_void pc_url_undo_names(struct pc_work *work);

/* Has the directories above the target know its writers, for deep listings and for moves. */
pc_void pc_url_update_changes(struct pc_work *work);

pc_void pc_url_remove_name(struct pc_work *work);

/* Gives the selected object a head if it has none. Until it is written whole, others may have. */
static __always_inline bool pc_url_ensure_head(struct pc_work *work)
{
	if (pc_label_head(work))
		return true;
	work->file.who = (struct pc_label){ .flags = PC_LABEL_UNKNOWN };
	work->url.is_full |= !pc_label_insert(work, 0, false);
	return pc_label_head(work);
}

/* The entry of the target's own name, or NULL. */
static __always_inline struct pc_label *pc_url_name_entry(const struct pc_work *work)
{
	const struct pc_url_path *path = &work->url.request.target;
	struct pc_object parent = pc_url_object(work, path, path->depth - 1, PC_URL_OF_NAMES);

	return pc_label_at(&parent,
			   PC_URL_NAME_SLOT(path->hashes[pc_index(path->depth, PC_URL_LEVELS)]));
}
