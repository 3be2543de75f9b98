// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A tree that is moved into a volume cannot be walked from a hook, so only its top is labelled, and
 * a file with no label looks upward for such a cover. If labels have been lost, a directory that
 * changed since then may be the top of one.
 */
#include "file/inherit.h"
#include "core/path.h"

struct climb {
	struct pc_work *work;
};

static __always_inline void add_cover(struct pc_origin *origin, const struct pc_label *label)
{
	for (__u32 i = 0; i < PC_COVERS_MAX && i < origin->count; i++)
		if (origin->covers[i].writer == label->writer &&
		    origin->covers[i].version == label->version)
			return;
	if (origin->count >= PC_COVERS_MAX)
		origin->doubts |= PC_LABEL_UNRECORDED;
	else
		origin->covers[pc_index(origin->count++, PC_COVERS_MAX)] = *label;
}

static long cover_step(__u32 slot, struct climb *climb)
{
	struct pc_origin *origin = &climb->work->file.origin;
	struct pc_label *label = pc_label_at(&origin->above.object, slot);

	if (!label)
		return PC_STOP;
	if (label->flags & PC_LABEL_TREE)
		add_cover(origin, label);
	return PC_NEXT;
}

static long climb_step(__u32 i, struct climb *climb)
{
	struct pc_file_work *file = &climb->work->file;
	struct pc_origin *origin = &file->origin;
	__u64 dentry = origin->dentry;
	struct pc_label *head;
	bool unrecorded;

	origin->dentry = pc_parent_of(dentry);
	if (dentry == file->site.top || dentry == origin->dentry ||
	    !pc_subject_read(&origin->above, &file->fs, pc_inode_at(dentry)))
		return PC_STOP;
	head = pc_label_at(&origin->above.object, 0);
	unrecorded = head && (head->flags & PC_LABEL_UNRECORDED);
	if ((unrecorded && (head->flags & PC_LABEL_HAS_TREE)) ||
	    ((unrecorded || !head || head->ctime != origin->above.ctime) &&
	     pc_label_in_gap(&file->fs, &origin->above)))
		origin->doubts |= PC_LABEL_UNRECORDED;
	if (head && (head->flags & PC_LABEL_HAS_TREE))
		bpf_loop(PC_LABEL_SLOTS_MAX, cover_step, climb, 0);
	return PC_NEXT;
}

/* A change of attributes moves the ctime too, but only this host can be believed on the mtime. */
static __always_inline bool is_older_than_a_cover(const struct pc_file_work *file)
{
	__s64 changed = file->fs.remote ? file->subject.ctime : file->subject.mtime;

	changed += file->fs.tai_offset * (__s64)NSEC_PER_SEC;
	for (__u32 i = 0; i < PC_COVERS_MAX && i < file->origin.count; i++)
		if (changed <= (__s64)file->origin.covers[i].version)
			return true;
	return false;
}

__noinline int pc_origin_find(struct pc_work *work, __u64 directory)
{
	struct climb climb = { work };
	struct pc_origin *origin;

	if (!work)
		return 0;
	origin = &work->file.origin;
	origin->count = origin->doubts = 0;
	origin->dentry = directory;
	if (directory != pc_parent_of(work->file.site.top))
		bpf_loop(PC_DEPTH_MAX, climb_step, &climb, 0);
	if (!is_older_than_a_cover(&work->file))
		origin->doubts |= PC_LABEL_UNKNOWN;
	if (pc_label_in_gap(&work->file.fs, &work->file.subject))
		origin->doubts |= PC_LABEL_UNRECORDED;
	return 0;
}

static long inherit_step(__u32 i, struct climb *climb)
{
	struct pc_file_work *file = &climb->work->file;

	file->who = file->origin.covers[pc_index(i, PC_COVERS_MAX)];
	file->who.count = 0;
	file->who.flags = (file->who.flags & PC_LABEL_TAINTED) | pc_label_whole(&file->subject);
	pc_label_add(climb->work);
	return PC_NEXT;
}

__noinline int pc_origin_inherit(struct pc_work *work, __u64 directory)
{
	struct climb climb = { work };

	if (!work)
		return 0;
	pc_origin_find(work, directory);
	bpf_loop(work->file.origin.count, inherit_step, &climb, 0);
	return 0;
}

__noinline int pc_origin_adopt(struct pc_work *work, __u64 directory)
{
	struct pc_file_work *file;
	struct pc_label *head;

	if (!work)
		return false;
	file = &work->file;
	head = pc_label_head(work);
	if (head && !file->site.outside && file->site.root)
		head->home = file->volume.home;
	if (head || file->subject.lower || file->site.outside || !file->site.root)
		return head != NULL;

	file->origin.count = file->origin.doubts = 0;
	if (directory)
		pc_origin_find(work, directory);
	/* After the fact, a directory's times are those of this session's own change. */
	if (file->origin.count && file->subject.type == S_IFDIR && pc_is_after_the_fact(work))
		file->origin.doubts &= ~PC_LABEL_UNKNOWN;
	file->who = (struct pc_label){ .home = file->volume.home };
	if (file->subject.size || file->subject.type == S_IFDIR)
		file->who.flags = file->origin.doubts;
	pc_label_set_stamp(&file->who, file);
	if (!pc_label_insert(work, 0, false))
		return false;
	bpf_loop(file->origin.count, inherit_step, &(struct climb){ work }, 0);
	pc_label_note(&file->subject.object, 0);
	return true;
}
