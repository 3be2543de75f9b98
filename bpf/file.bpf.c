// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* `file` events: which volume an operation falls in, and whether it is news. */
#include "file.h"
#include "event.h"
#include "path.h"

static __always_inline bool on_volume_filesystem(const struct pc_session *session, __u64 dentry)
{
	struct pc_inode_key key = {
		.session = session->id,
		.inode.dev = BPF_CORE_READ((struct dentry *)dentry, d_sb, s_dev),
	};

	return bpf_map_lookup_elem(&roots, &key);
}

struct root {
	__u64 dentry;
	__u32 number;
};

static __always_inline struct root find_root(struct pc_work *work, const struct pc_place *place)
{
	pc_path_find_root(work, place->dentry);
	return (struct root){ work->path.stop, work->path.root };
}

static __always_inline __u32 add_path(struct pc_work *work, __u32 part,
				      const struct pc_place *place, struct root root)
{
	pc_path_below(work, place, root.dentry);
	if (!work->path.done)
		work->event.flags |= PC_EVENT_EXE_CUT << part;
	pc_event_append(work, part, pc_path_text(work), pc_path_len(work));
	return root.number == PC_ROOT_UNKNOWN ? 0 : root.number;
}

static __always_inline void begin(struct pc_work *work, __u32 op, const struct pc_place *place,
				  struct root root)
{
	pc_event_begin_current(work, PC_EVENT_FILE);
	work->event.file.op = op;
	work->event.file.root = add_path(work, PC_PART_SUBJECT, place, root);
}

__noinline int pc_file_report(const struct pc_session *session, __u32 op,
			      const struct pc_place *place)
{
	struct pc_work *work __work = NULL;
	struct root root;

	if (!session || !place || !on_volume_filesystem(session, place->dentry))
		return 0;
	work = pc_work_claim(session);
	if (!work)
		return 0;
	root = find_root(work, place);
	if (!root.number)
		return 0;
	begin(work, op, place, root);
	return pc_event_submit(work);
}

__noinline int pc_file_report_rename(const struct pc_session *session, const struct pc_place *from,
				     const struct pc_place *to)
{
	struct pc_work *work __work = NULL;
	struct root old, new;

	if (!session || !from || !to || !on_volume_filesystem(session, to->dentry))
		return 0;
	work = pc_work_claim(session);
	if (!work)
		return 0;
	old = find_root(work, from);
	new = find_root(work, to);

	/* To each volume, a move between two is a move across its own edge. */
	if (old.number && old.number != new.number) {
		begin(work,
		      pc_file_type((void *)to->dentry) == S_IFDIR ? PC_OP_RMDIR : PC_OP_UNLINK,
		      from, old);
		work->event.flags |= PC_EVENT_MOVED_OUT;
		pc_event_submit(work);
	}
	if (!new.number)
		return 0;
	begin(work, PC_OP_RENAME, to, new);
	if (old.number == new.number)
		add_path(work, PC_PART_DETAIL, from, old);
	else
		work->event.flags |= PC_EVENT_MOVED_IN;
	return pc_event_submit(work);
}

__noinline int pc_file_report_first_write(const struct pc_session *session,
					  const struct pc_mark_key *file)
{
	struct pc_mark_key key;
	struct dentry *dentry;
	struct file *opened;
	__u64 inode, *seen;

	if (!session || !file)
		return 0;
	key = *file;
	opened = pc_container_of(key.mark, struct file, f_path);
	dentry = BPF_CORE_READ(opened, f_path.dentry);
	if (!on_volume_filesystem(session, (__u64)dentry))
		return 0;

	/* Before 6.5, overlayfs writes again through an upper file that bears the overlay's path.
	 */
	inode = (__u64)BPF_CORE_READ(opened, f_inode);
	if (inode != (__u64)BPF_CORE_READ(dentry, d_inode))
		return 0;

	/* The inode tells a file passed in from outside, whose open we missed, from an old one. */
	seen = bpf_map_lookup_elem(&written, &key);
	if (seen && *seen == inode)
		return 0;
	bpf_map_update_elem(&written, &key, &inode, BPF_ANY);
	pc_file_report_dentry(session, PC_OP_WRITE, dentry);
	return 0;
}
