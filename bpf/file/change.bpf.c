// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What each change does to the labels, and its `file` event.
 *
 * A change from outside shows as a stamp that no session left. So the stamp is verified before each
 * change of ours, and set after it. The fsnotify back end has no "before": it verifies afterwards
 * whatever the change cannot have touched.
 */
#include <linux/errno.h>

#include "file/change.h"
#include "file/dir_entry.h"
#include "file/inherit.h"
#include "file/path_rules.h"
#include "file/unjudged.h"
#include "file/writer_lookup.h"

static __always_inline enum pc_reason why_denied(const struct pc_file_work *file)
{
	if (!file->volume.write_denied)
		return PC_REASON_CUT_OFF;
	return file->sharing.is_mounted ? PC_REASON_AROUND_MOUNT : PC_REASON_WRITE_DENY;
}

__noinline int pc_file_submit(struct pc_work *work, bool can_deny)
{
	bool denied;

	if (!work)
		return 0;
	denied = can_deny && pc_file_write_is_denied(work);
	if (denied || work->file.volume.write_denied) {
		work->event.verdict = denied ? PC_VERDICT_DENY : PC_VERDICT_AUDIT;
		if (!work->event.reason)
			work->event.reason = why_denied(&work->file);
	} else if (work->file.lookup.redirects) {
		work->event.reason = PC_REASON_REDIRECTS_PATH;
	} else if (work->file.opened_gap) {
		work->event.reason = PC_REASON_LABELS_FULL;
	}
	pc_event_submit(work);
	return denied ? -EPERM : 0;
}

static __always_inline int report(struct pc_work *work, __u32 op, bool can_deny)
{
	pc_file_describe(work);
	pc_file_begin_event(work, PC_EVENT_FILE, op);
	return pc_file_submit(work, can_deny);
}

static __always_inline void prepare_inode(struct pc_work *work)
{
	if (work->file.place.inode)
		pc_label_prepare(work, pc_label_ensure(work, pc_directory_of(&work->file.place)));
}

__noinline int pc_file_permit(const struct pc_session *session, __u32 op,
			      const struct pc_place *place)
{
	struct pc_work *work __work = session && place ? pc_file_claim(session, place) : NULL;
	bool on_name = pc_op_is_on_name(op);

	if (!work)
		return pc_unjudged_change(session, place);
	pc_volume_lookup(work);
	pc_path_rules_apply(work, op == PC_OP_SYMLINK ? PC_REACH_BELOW : PC_REACH_ITSELF);
	if (pc_file_write_is_denied(work) && !(on_name && work->file.lookup.outside))
		return report(work, op, true);
	if (op == PC_OP_WRITE)
		return 0;
	if (op != PC_OP_RMDIR && (op != PC_OP_UNLINK || pc_label_head(work)))
		prepare_inode(work);
	if (on_name)
		pc_dir_entry_prepare(work);
	return 0;
}

static __always_inline __u32 root_of_name(const struct pc_work *work)
{
	return work->file.lookup.outside ? 0 : work->file.lookup.root;
}

__noinline int pc_file_permit_move(const struct pc_session *session, __u32 op,
				   const struct pc_place *place, const struct pc_place *to)
{
	struct pc_work *work __work = session && place ? pc_file_claim(session, place) : NULL;
	__u32 new_root;
	bool is_above;

	if (!work || !to)
		return pc_unjudged_change(session, place);
	work->file.place = *to;
	pc_volume_lookup(work);
	new_root = root_of_name(work);
	is_above = pc_volume_enter_from_above(work);
	pc_path_rules_apply(work, pc_reach_of(place->inode));
	if (root_of_name(work) && pc_file_write_is_denied(work))
		return report(work, op, true);
	if (pc_label_head(work))
		prepare_inode(work);
	if (!is_above)
		pc_dir_entry_prepare(work);

	work->file.place = *place;
	pc_volume_lookup(work);
	pc_path_rules_apply(work, pc_reach_of(place->inode));
	if (op == PC_OP_RENAME && root_of_name(work) && pc_file_write_is_denied(work))
		return report(work, op, true);
	/* A link would be a way to write. This error has tools copy, as from a read-only mount. */
	if (op == PC_OP_LINK && pc_file_write_is_denied(work)) {
		pc_file_describe(work);
		pc_file_begin_event(work, PC_EVENT_FILE, op);
		work->event.reason = PC_REASON_LINK_OUT;
		pc_file_submit(work, true);
		return -EXDEV;
	}
	prepare_inode(work);
	if (op == PC_OP_RENAME)
		pc_dir_entry_prepare(work);
	return pc_writer_check_move(work, op, to, new_root);
}

static __always_inline void sign(struct pc_work *work, struct pc_label *head, __u32 roles)
{
	pc_label_sign(work, roles, 0);
	pc_label_add(work, head);
}

static __always_inline void label_inode(struct pc_work *work, __u32 change)
{
	__u32 op = change & PC_CHANGE_OP;
	bool is_new = op == PC_OP_CREATE || op == PC_OP_MKDIR || op == PC_OP_SYMLINK;
	bool emptied = op == PC_OP_TRUNCATE && !work->file.stat.size;
	struct pc_label *head =
		pc_label_ensure(work, is_new ? 0 : pc_directory_of(&work->file.place));

	if (!head)
		return;
	if (op == PC_OP_ATTR && pc_is_after_the_fact(work))
		pc_label_verify(work, head,
				change & PC_CHANGE_TIMES ? PC_STAMP_SIZE : PC_STAMP_BUT_CTIME);
	if (emptied)
		pc_label_clear(work, PC_LABEL_CONTENT);
	if ((is_new && op != PC_OP_MKDIR) || op == PC_OP_TRUNCATE)
		sign(work, head, PC_LABEL_CONTENT);
	if (change & PC_CHANGE_VALUE)
		sign(work, head, PC_LABEL_XATTR);
	pc_label_stamp(work, head);
}

/*
 * What comes from outside is the mover's. So is what a tainted session gives a new name, as it
 * could put one trusted file in the place of another.
 */
static __always_inline void label_arrival(struct pc_work *work, bool from_outside)
{
	struct pc_filesystem *system = pc_filesystem_of(&work->file.fs);
	bool signs = root_of_name(work) && (from_outside || pc_is_tainted(&work->session));
	struct pc_label *head = signs ? pc_label_ensure(work, 0) : pc_label_head(work);

	if (signs)
		sign(work, head, pc_label_whole(&work->file.stat));
	/* With no name, it is at or above the volume's top, where a repair does not look. */
	if (head && !(root_of_name(work) && work->file.place.name)) {
		__sync_fetch_and_or(&head->flags, PC_LABEL_LEFT);
		pc_label_mark_dirty(&work->file.stat.object, 0);
	}
	if (!system || work->file.stat.type != S_IFDIR)
		return;
	__sync_fetch_and_add(&system->moves, 1);
	if (signs || system->gap)
		__sync_fetch_and_add(&system->epoch, 1);
}

__noinline pc_void pc_file_changed(const struct pc_session *session, __u32 change,
				   const struct pc_place *place)
{
	struct pc_work *work __work = session && place ? pc_file_claim(session, place) : NULL;
	__u32 op = change & PC_CHANGE_OP;
	bool removes = op == PC_OP_UNLINK || op == PC_OP_RMDIR;
	struct pc_label *head;

	if (!work)
		return pc_unjudged_done(session, place);
	pc_volume_lookup(work);
	if (op == PC_OP_MKDIR && place->inode && pc_volume_enter_from_above(work)) {
		pc_label_ensure(work, 0);
		return 0;
	}
	if (op == PC_OP_TRUNCATE || (change & PC_CHANGE_VALUE))
		pc_volume_may_hold_link(work);
	head = op == PC_OP_LINK ? pc_label_head(work) :
				  NULL; /* a link's source was adopted where it is */
	if (op == PC_OP_LINK)
		label_arrival(work, !head || head->volume_id != work->file.volume.volume_id);
	else if (!removes && place->inode)
		label_inode(work, change);
	if (removes)
		pc_dir_entry_remove(work, false);
	else if (pc_op_is_on_name(op))
		pc_dir_entry_add(work);

	if (!(pc_op_is_on_name(op) ? root_of_name(work) : work->file.lookup.root))
		return 0;
	if (pc_op_is_on_name(op))
		pc_inode_read(&work->file.stat, &work->file.fs, work->file.place.inode);
	pc_path_rules_apply(work, op == PC_OP_SYMLINK || op == PC_OP_LINK ?
					  pc_reach_of(place->inode) :
					  PC_REACH_ITSELF);
	return report(work, op, false);
}

static __always_inline void leave(struct pc_work *work, __u32 new_root)
{
	struct pc_file_work *file = &work->file;
	struct pc_label *head = pc_label_head(work);

	if (pc_is_after_the_fact(work))
		pc_label_verify(work, head, PC_STAMP_BUT_CTIME);
	if (head && root_of_name(work) && file->stat.type == S_IFDIR)
		pc_inherit_writers(work, file->place.dentry);
	pc_label_stamp(work, pc_label_ensure(work, file->place.dentry));

	/* To each volume, a move between two is a move across its own edge. */
	if (root_of_name(work) && root_of_name(work) != new_root) {
		pc_path_rules_apply(work, PC_REACH_ITSELF);
		pc_file_describe(work);
		pc_file_begin_event(work, PC_EVENT_FILE,
				    file->stat.type == S_IFDIR ? PC_OP_RMDIR : PC_OP_UNLINK);
		work->event.flags |= PC_EVENT_MOVED_OUT;
		pc_file_submit(work, false);
	}
}

__noinline pc_void pc_file_renamed(const struct pc_session *session, const struct pc_place *from,
				   const struct pc_place *to)
{
	struct pc_work *work __work = session && to ? pc_file_claim(session, to) : NULL;
	__u32 old_root, new_root;
	__u64 old_top;

	if (!work || !from)
		return pc_unjudged_done(session, to);
	pc_volume_lookup(work);
	new_root = root_of_name(work);

	work->file.place = *from;
	pc_volume_lookup(work);
	old_root = root_of_name(work);
	old_top = work->file.lookup.top;
	leave(work, new_root);
	pc_dir_entry_remove(work, true);
	if (pc_is_after_the_fact(work))
		pc_writer_check_move(work, PC_OP_RENAME, to, new_root);

	work->file.place = *to;
	pc_volume_lookup(work);
	if (pc_volume_enter_from_above(work))
		old_root = PC_ROOT_UNKNOWN; /* the volume has been replaced, wherever this was */
	label_arrival(work, !pc_is_same_root(old_root, new_root));
	pc_label_ensure(work, to->dentry);
	if (work->file.place.name)
		pc_dir_entry_add(work);
	if (!root_of_name(work))
		return 0;

	pc_inode_read(&work->file.stat, &work->file.fs, to->inode);
	pc_path_rules_apply(work, pc_reach_of(to->inode));
	pc_file_describe(work);
	pc_file_begin_event(work, PC_EVENT_FILE, PC_OP_RENAME);
	if (pc_is_same_root(old_root, new_root)) {
		work->file.place = *from;
		work->file.lookup.top = old_top;
		pc_volume_build_path(work);
		pc_file_add_path(work, PC_PART_DETAIL);
	} else {
		work->event.flags |= PC_EVENT_MOVED_IN;
	}
	return pc_file_submit(work, false);
}

__noinline pc_void pc_file_relinked(const struct pc_session *session, __u64 inode, __u64 source)
{
	struct pc_place place = { .dentry = source, .inode = inode };
	struct pc_work *work __work = session ? pc_file_claim(session, &place) : NULL;

	if (!work)
		return pc_unjudged_done(session, &place);
	if (source) {
		pc_volume_lookup(work);
		pc_label_ensure(work, pc_parent_of(source));
		return 0;
	}
	pc_inode_read(&work->file.stat, &work->file.fs, inode);
	if (pc_is_after_the_fact(work))
		pc_label_verify(work, pc_label_head(work), PC_STAMP_BUT_CTIME);
	return pc_label_stamp(work, pc_label_head(work));
}

__noinline pc_void pc_file_gone(const struct pc_session *session, __u64 inode)
{
	struct pc_traced_fs *fs = session ? pc_traced_fs_of(session, inode) : NULL;
	struct pc_inode_stat stat = { 0 };

	/* Where subvolumes cannot be told apart, the label may be another file's too. */
	if (!fs || (fs->kind == PC_FS_BTRFS && !fs->from_inode) || !pc_inode_read(&stat, fs, inode))
		return 0;
	return pc_label_forget(&stat.object);
}
