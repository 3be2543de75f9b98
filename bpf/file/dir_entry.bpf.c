// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A listing cannot look at each name, so a directory's slots count them by writer. Each name's
 * entry says which count to lower when it goes.
 */
#include "file/dir_entry.h"
#include "file/inherit.h"

/* Gives the directory's head, or NULL. One that has left its volume keeps it up. */
static __always_inline struct pc_label *enter_directory(struct pc_work *work)
{
	__u64 directory = work->file.place.dentry;

	return pc_inode_read(&work->file.stat, &work->file.fs, pc_inode_at(directory)) ?
		       pc_label_ensure(work, pc_parent_of(directory)) :
		       NULL;
}

static __always_inline __u64 slot_of_name(struct pc_work *work)
{
	return PC_SLOT_OF_NAME | pc_inode_hash(work, &work->file.stat.object, work->file.place.name,
					       work->file.place.name_len);
}

__noinline pc_void pc_dir_entry_prepare(struct pc_work *work)
{
	return work ? pc_label_prepare(work, enter_directory(work)) : 0;
}

__noinline pc_void pc_dir_entry_drop(struct pc_work *work, __u64 slot, __u64 child)
{
	struct pc_label_key key = { .slot = slot };
	struct pc_label *entry, *counter;
	__u32 counted;

	if (!work)
		return 0;
	key.object = work->file.stat.object;
	entry = bpf_map_lookup_elem(&labels, &key);
	if (!entry || (child && entry->child && entry->child != child))
		return 0;
	counted = entry->count;
	if (bpf_map_delete_elem(&labels, &key))
		return 0;
	counter = pc_label_at(&key.object, counted);
	if (counter && counter->count)
		__sync_fetch_and_sub(&counter->count, 1);
	pc_label_mark_dirty(&key.object, counted);
	return pc_label_mark_dirty(&key.object, slot);
}

__noinline pc_void pc_dir_entry_put(struct pc_work *work, struct pc_label *head, __u64 slot)
{
	__u32 counted;

	if (!work)
		return 0;
	work->file.who.count = 1;
	counted = pc_label_add(work, head);
	pc_dir_entry_drop(work, slot, 0);

	/* If the entry does not fit, the count is never lowered. */
	work->file.who.count = counted - 1;
	if (counted && pc_label_insert(work, slot, false))
		pc_label_mark_dirty(&work->file.stat.object, slot);
	return 0;
}

__noinline pc_void pc_dir_entry_add(struct pc_work *work)
{
	struct pc_label *head;
	__u64 child;

	if (!work)
		return 0;
	child = work->file.place.inode ? work->file.stat.object.ino : 0;
	head = enter_directory(work);
	if (!head)
		return 0;
	pc_label_sign(work, 0, 0);
	work->file.who.child = child;
	if (work->file.volume.ignore)
		pc_volume_build_path(work);
	if (pc_volume_ignores(work))
		work->file.who.ignored_by = work->file.ignores_beside;
	pc_dir_entry_put(work, head, slot_of_name(work));
	return pc_label_stamp(work, head);
}

__noinline pc_void pc_dir_entry_remove(struct pc_work *work, bool if_same)
{
	struct pc_label *head;
	__u64 child;

	if (!work)
		return 0;
	child = if_same ? work->file.stat.object.ino : 0;
	head = enter_directory(work);
	if (!head)
		return 0;
	pc_dir_entry_drop(work, slot_of_name(work), child);
	return pc_label_stamp(work, head);
}
