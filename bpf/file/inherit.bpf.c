// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A tree that is moved into a volume cannot be walked from a hook, so only its top is labelled, and
 * a file with no label looks upward for such a directory. If labels have been lost, a directory
 * that changed since then may be the top of one. The tree may also be the volume, or hold it.
 */
#include "file/inherit.h"
#include "file/volume_lookup.h"

struct climb {
	struct pc_work *work;
};

static __always_inline void add_tree_writer(struct pc_inherited *inherited,
					    const struct pc_label *label)
{
	for (__u32 i = 0; i < PC_TREE_WRITERS_MAX && i < inherited->count; i++)
		if (inherited->tree_writers[i].writer == label->writer &&
		    inherited->tree_writers[i].version == label->version)
			return;
	if (inherited->count >= PC_TREE_WRITERS_MAX)
		inherited->uncertain |= PC_LABEL_UNRECORDED;
	else
		inherited->tree_writers[pc_index(inherited->count++, PC_TREE_WRITERS_MAX)] = *label;
}

/* What a walk has had no time to look at may have had a writer. */
static __always_inline bool is_out_of_steps(struct pc_file_work *file)
{
	if (++file->steps <= PC_STEPS_MAX)
		return false;
	file->inherited.uncertain |= PC_LABEL_UNRECORDED;
	return true;
}

static long tree_writer_step(__u32 slot, struct climb *climb)
{
	struct pc_inherited *inherited = &climb->work->file.inherited;
	struct pc_label *label = pc_label_at(&inherited->above.object, slot);

	if (!label || is_out_of_steps(&climb->work->file))
		return PC_STOP;
	if (label->flags & PC_LABEL_TREE)
		add_tree_writer(inherited, label);
	return PC_NEXT;
}

static long climb_step(__u32 i, struct climb *climb)
{
	struct pc_file_work *file = &climb->work->file;
	struct pc_inherited *inherited = &file->inherited;
	__u64 dentry = inherited->dentry;
	struct pc_label *head;
	bool unrecorded;

	inherited->dentry = pc_parent_of(dentry);
	if (dentry == file->lookup.top)
		inherited->in_volume = false;
	if (dentry == inherited->dentry || is_out_of_steps(file) ||
	    !pc_inode_read(&inherited->above, &file->fs, pc_inode_at(dentry)))
		return PC_STOP;
	head = pc_label_at(&inherited->above.object, 0);
	unrecorded = head && (head->flags & PC_LABEL_UNRECORDED);
	if ((unrecorded && (head->flags & PC_LABEL_HAS_TREE)) ||
	    (inherited->in_volume &&
	     (unrecorded || !head || head->ctime != inherited->above.ctime) &&
	     pc_label_in_gap(&file->fs, &inherited->above)))
		inherited->uncertain |= PC_LABEL_UNRECORDED;
	if (head && (head->flags & PC_LABEL_HAS_TREE))
		bpf_loop(PC_LABEL_SLOTS_MAX, tree_writer_step, climb, 0);
	return PC_NEXT;
}

/* A change of attributes moves the ctime too, but only this host can be believed on the mtime. */
static __always_inline bool predates_a_move(const struct pc_file_work *file)
{
	__s64 changed = file->fs.remote ? file->stat.ctime : file->stat.mtime;

	changed += file->fs.tai_offset * (__s64)NSEC_PER_SEC;
	for (__u32 i = 0; i < PC_TREE_WRITERS_MAX && i < file->inherited.count; i++)
		if (changed <= (__s64)file->inherited.tree_writers[i].version)
			return true;
	return false;
}

__noinline pc_void pc_inherit_find(struct pc_work *work, __u64 directory)
{
	struct climb climb = { work };
	struct pc_inherited *inherited;

	if (!work)
		return 0;
	inherited = &work->file.inherited;
	inherited->count = inherited->uncertain = 0;
	inherited->dentry = directory;
	inherited->in_volume = directory != pc_parent_of(work->file.lookup.top);
	bpf_loop(PC_STEPS_MAX + 1, climb_step, &climb, 0);
	if (!predates_a_move(&work->file))
		inherited->uncertain |= PC_LABEL_UNKNOWN;
	if (pc_label_in_gap(&work->file.fs, &work->file.stat))
		inherited->uncertain |= PC_LABEL_UNRECORDED;
	return 0;
}

static long inherit_step(__u32 i, struct climb *climb)
{
	struct pc_file_work *file = &climb->work->file;

	file->who = file->inherited.tree_writers[pc_index(i, PC_TREE_WRITERS_MAX)];
	file->who.count = 0;
	file->who.flags = (file->who.flags & PC_LABEL_TAINTED) | pc_label_whole(&file->stat);
	pc_label_add_inherited(climb->work);
	return PC_NEXT;
}

__noinline pc_void pc_inherit_writers(struct pc_work *work, __u64 directory)
{
	struct climb climb = { work };

	if (!work)
		return 0;
	pc_inherit_find(work, directory);
	bpf_loop(work->file.inherited.count, inherit_step, &climb, 0);
	return 0;
}

static __always_inline bool insert_head(struct pc_work *work)
{
	struct pc_file_work *file = &work->file;

	/* After the fact, a directory's times are those of this session's own change. */
	if (file->inherited.count && file->stat.type == S_IFDIR && pc_is_after_the_fact(work))
		file->inherited.uncertain &= ~PC_LABEL_UNKNOWN;
	file->who =
		(struct pc_label){ .volume_id = file->lookup.root ? file->volume.volume_id : 0 };
	if (file->stat.size || file->stat.type == S_IFDIR)
		file->who.flags = file->inherited.uncertain;
	pc_label_set_stamp(&file->who, file);
	return pc_label_insert(work, 0, false);
}

__noinline bool pc_label_adopt(struct pc_work *work, __u64 directory)
{
	struct pc_file_work *file;
	struct pc_label *head;

	if (!work)
		return false;
	file = &work->file;
	if (file->stat.lower ||
	    !((file->lookup.root && !file->lookup.outside) || file->lookup.linked))
		return false;
	head = pc_label_head(work);
	file->inherited.count = file->inherited.uncertain = 0;
	if (directory)
		pc_inherit_find(work, directory);
	if (head) {
		head->volume_id = file->volume.volume_id;
		__sync_fetch_and_or(&head->flags, file->inherited.uncertain & PC_LABEL_UNRECORDED);
	} else if (!insert_head(work)) {
		return false;
	}
	if (file->inherited.count)
		bpf_loop(file->inherited.count, inherit_step, &(struct climb){ work }, 0);
	pc_label_mark_dirty(&file->stat.object, 0);
	return true;
}
