/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The table of labels. All of these work on work->file.stat, whose @head may be NULL. */
#pragma once

#include "file/inode.h"

/* How much of a stamp is still as it was before the operation that is being looked at. */
enum pc_stamp {
	PC_STAMP_WHOLE,
	PC_STAMP_BUT_CTIME,
	PC_STAMP_SIZE,
};

/* Whether the session's back end sees a change only once it is done. */
static __always_inline bool pc_is_after_the_fact(const struct pc_work *work)
{
	return work->session.file_backend == PC_FILES_FSNOTIFY;
}

static __always_inline struct pc_label *pc_label_at(const struct pc_object *object, __u64 slot)
{
	struct pc_label_key key = { *object, slot };

	return bpf_map_lookup_elem(&labels, &key);
}

static __always_inline struct pc_label *pc_label_head(const struct pc_work *work)
{
	return pc_label_at(&work->file.stat.object, 0);
}

static __always_inline struct pc_filesystem *pc_filesystem_of(const struct pc_traced_fs *fs)
{
	__u32 number = fs->number;

	return bpf_map_lookup_elem(&label_systems, &number);
}

/* File times come from a clock that lags by up to a tick. */
#define PC_TICK_MAX_NS 20000000

/* Says that a change goes without its label now. Returns whether there was no gap before. */
static __always_inline bool pc_label_open_gap(struct pc_filesystem *system,
					      const struct pc_traced_fs *fs)
{
	bool is_new = !system->gap;

	if (is_new)
		system->gap =
			(bpf_ktime_get_tai_ns() - PC_TICK_MAX_NS) / NSEC_PER_SEC - fs->tai_offset;
	__sync_fetch_and_add(&system->epoch, 1);
	return is_new;
}

/* Whether a label may have been lost for the change that @stat last had. */
static __always_inline bool pc_label_in_gap(const struct pc_traced_fs *fs,
					    const struct pc_inode_stat *stat)
{
	struct pc_filesystem *system = pc_filesystem_of(fs);

	return !system ||
	       (system->gap && (fs->remote || stat->ctime >= (__s64)(system->gap * NSEC_PER_SEC)));
}

static __always_inline __u16 pc_label_digest(__u64 value)
{
	return pc_mix(0, value) >> 48;
}

/* A network filesystem learns the times of a change only later, but they are not after now. */
static __always_inline void pc_label_set_stamp(struct pc_label *head,
					       const struct pc_file_work *file)
{
	const struct pc_inode_stat *stat = &file->stat;
	__s64 now = file->fs.remote ?
			    (__s64)(bpf_ktime_get_tai_ns() - file->fs.tai_offset * NSEC_PER_SEC) :
			    0;

	head->ctime = file->fs.remote && now > stat->ctime ? now : stat->ctime;
	if (stat->type != S_IFDIR) {
		head->size = pc_label_digest(stat->size);
		head->mtime = pc_label_digest(stat->mtime);
	}
}

/*
 * Whether a slot is that of file->who. A directory keeps apart the names that a writer made before
 * its taint, and those that it ignores.
 */
static __always_inline bool pc_label_is_for(const struct pc_label *label,
					    const struct pc_file_work *file)
{
	return label->writer == file->who.writer &&
	       (file->stat.type != S_IFDIR ||
		(label->ignored_by == file->who.ignored_by &&
		 !((label->flags ^ file->who.flags) & PC_LABEL_TAINTED)));
}

static __always_inline bool pc_label_is_spare(const struct pc_label *label)
{
	return !pc_label_is_active(label) && (!label->writer || !pc_session_of(label->writer));
}

/* Tells the store of a change that has been made. */
pc_void pc_label_mark_dirty(const struct pc_object *object, __u64 slot);

/*
 * Adds work->file.who, or a @blank, unless there is such an entry. If the table is full, it opens a
 * gap and returns false.
 */
bool pc_label_insert(struct pc_work *work, __u64 slot, bool blank);

/* The PC_LABEL_UNCERTAIN flags for a change from outside, if the stamp shows one; else 0. */
__u32 pc_label_compare(struct pc_work *work, const struct pc_label *head, enum pc_stamp stamp);

/* Sets those flags for good. */
pc_void pc_label_verify(struct pc_work *work, struct pc_label *head, enum pc_stamp stamp);

/* Verifies the stamp before a change, and has it excused until it is set again. */
pc_void pc_label_prepare(struct pc_work *work, struct pc_label *head);

/* Takes the file as it is now for what the sessions made of it. */
pc_void pc_label_stamp(struct pc_work *work, struct pc_label *head);

/* Merges work->file.who into its writer's slot. Returns 1 + the slot, or 0 if there is no room. */
__u32 pc_label_add(struct pc_work *work, struct pc_label *head);

/* The same with less stack, for a writer that is seldom the session itself. */
__u32 pc_label_add_inherited(struct pc_work *work);

/*
 * Takes @roles from all writers, and clears PC_LABEL_UNCERTAIN. Those who have the file open still
 * count.
 */
pc_void pc_label_clear(struct pc_work *work, __u32 roles);

pc_void pc_label_forget(const struct pc_object *object);

/* Makes this session, as it is now, the writer to be added. */
static __always_inline void pc_label_sign(struct pc_work *work, __u32 roles, __u32 count)
{
	work->file.who = (struct pc_label){
		.writer = work->session.id,
		.version = bpf_ktime_get_tai_ns(),
		.group = work->session.group,
		.flags = roles | (pc_is_tainted(&work->session) ? PC_LABEL_TAINTED : 0),
		.count = count,
	};
}

/* The roles of one who wrote all of @stat. */
static __always_inline __u32 pc_label_whole(const struct pc_inode_stat *stat)
{
	return stat->type == S_IFDIR ? PC_LABEL_TREE : PC_LABEL_CONTENT | PC_LABEL_XATTR;
}
