// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The fsnotify back end, for kernels that refuse the security hooks. The tracepoint runs in the
 * acting task, after the operation and before its call returns. It fires only on filesystems that
 * someone watches, which user space sees to.
 *
 * Nothing reports a mapping, and a write is reported when others can already read it. So an open
 * counts as whatever it would allow.
 */
#include <linux/fanotify.h>

#include "file/change.h"
#include "file/open_file.h"
#include "file/respond.h"
#include "file/secret.h"
#include "file/unjudged.h"
#include "file/writer_lookup.h"

/* fanotify's event bits are fsnotify's own. */
#define CHANGES (FAN_MODIFY | FAN_ATTRIB | FAN_ACCESS)
#define ALIASES_MAX 64

#define is_data(type, name) ((type) == bpf_core_enum_value(enum fsnotify_data_type, name))

/* The thread that holds a session's fanotify group, and the session's id. */
PC_HASH(file_owners, PC_SESSIONS_MAX, __u32, __u64);

static __always_inline void on_open_file(struct pc_session *session, __u32 mask, __u64 f_path)
{
	if (mask & FAN_OPEN) {
		__u32 mode = pc_place_read_file(&(struct pc_place){ 0 }, f_path);

		pc_open_file_begin(session, f_path, mode);
		if ((mode & FMODE_READ) && !(mask & FAN_ONDIR))
			pc_open_file_read(session, f_path,
					  mask & FAN_OPEN_EXEC ? PC_CONSUME_EXEC : PC_CONSUME_READ);
		if (mode & FMODE_WRITE)
			pc_open_file_write(session, f_path,
					   mode & FMODE_READ ? PC_USE_MAP : PC_USE_MAY_WRITE);
	} else if (mask & FAN_ACCESS) {
		pc_open_file_read(session, f_path,
				  mask & FAN_ONDIR ? PC_CONSUME_LIST : PC_CONSUME_READ);
	} else if (mask & FAN_MODIFY) {
		pc_open_file_write(session, f_path, PC_USE_WRITE);
	} else if (mask & FAN_CLOSE_WRITE) {
		pc_open_file_close(session, f_path);
	}
}

static __always_inline void on_dentry(struct pc_session *session, __u32 mask,
				      const struct dentry *dentry)
{
	struct pc_place place = { 0 };
	__u32 change, type;

	pc_place_read(&place, pc_address(dentry), mask & FAN_CREATE);
	type = mask & FAN_CREATE ? BPF_CORE_READ(dentry, d_inode, i_mode) & S_IFMT : 0;
	if (mask & FAN_CREATE)
		change = type == S_IFDIR ? PC_OP_MKDIR :
			 type == S_IFLNK ? PC_OP_SYMLINK :
					   PC_OP_CREATE;
	else if (!(mask & CHANGES))
		return;
	else if (pc_in_call_that_sets_times())
		change = PC_OP_ATTR | PC_CHANGE_TIMES;
	else
		change = mask & FAN_MODIFY ? PC_OP_TRUNCATE : PC_OP_ATTR;
	pc_file_changed(session, change, &place);
}

struct alias_walk {
	struct pc_work *work;
	struct hlist_node *node;
	__u64 source;
};

/*
 * A link's source is not given. It is among the inode's other dentries, which follow the new one.
 */
static long alias_step(__u32 i, struct alias_walk *walk)
{
	struct hlist_node *node = walk->node;
	struct pc_work *work = walk->work;

	node = walk->node = BPF_CORE_READ(node, next);
	if (!node || work->file.steps > PC_STEPS_MAX / 2)
		return PC_STOP;
	work->file.place = pc_place_of(pc_dentry_of_alias(node));
	if (!i)
		walk->source = work->file.place.dentry;
	if (!pc_secret_find(work) && (!pc_volume_lookup(work) || work->file.lookup.outside))
		return PC_NEXT;
	walk->source = work->file.place.dentry;
	return PC_STOP;
}

/* Returns the source's dentry. */
__noinline __u64 pc_fsnotify_consume_link(const struct pc_session *session,
					  const struct pc_place *link)
{
	struct pc_work *work __work = session && link ? pc_file_claim(session, link) : NULL;
	struct alias_walk walk = { work };
	struct inode *inode;

	if (!work) {
		pc_unjudged_read(session, link);
		return 0;
	}
	inode = (void *)link->inode;
	walk.node = BPF_CORE_READ(inode, i_dentry.first);
	bpf_loop(ALIASES_MAX, alias_step, &walk, 0);
	work->file.place = walk.source ? pc_place_of((void *)walk.source) : *link;
	pc_writer_check_move(work, PC_OP_LINK, link, 0);
	return walk.source;
}

static __always_inline void on_name(struct pc_session *session, __u32 mask, struct pc_place *entry,
				    const void *data, __u32 type)
{
	struct pc_place moved;
	__u64 source;

	if (mask & FAN_RENAME) {
		moved = pc_entry_of(pc_fsnotify_moved(data, type));
		entry->inode = moved.inode;
		pc_file_renamed(session, entry, &moved);
		return;
	}
	entry->inode = pc_address(data);
	if (mask & FAN_DELETE) {
		pc_file_changed(session, mask & FAN_ONDIR ? PC_OP_RMDIR : PC_OP_UNLINK, entry);
		return;
	}
	/* Only a link is created with an inode in place of a dentry. */
	source = pc_fsnotify_consume_link(session, entry);
	if (source)
		pc_file_relinked(session, entry->inode, source);
	pc_file_changed(session, PC_OP_LINK, entry);
}

SEC("tp_btf/fsnotify")
int BPF_PROG(fsnotify_event, __u32 mask, const void *data, __u32 type, struct inode *dir,
	     const struct qstr *name)
{
	struct pc_session *session = pc_file_session(PC_FILES_FSNOTIFY);
	struct pc_place entry = { 0 };

	if (!session)
		return 0;
	if (is_data(type, FSNOTIFY_EVENT_PATH)) {
		on_open_file(session, mask, pc_address(data));
	} else if (is_data(type, FSNOTIFY_EVENT_DENTRY) && !(mask & FAN_RENAME)) {
		on_dentry(session, mask, data);
	} else if (mask & FAN_ATTRIB) {
		pc_file_relinked(session, pc_address(data), 0);
	} else if (mask & FAN_DELETE_SELF) {
		pc_file_gone(session, pc_address(data));
	} else if ((mask & (FAN_RENAME | FAN_CREATE | FAN_DELETE)) && dir && name) {
		entry.dentry = (__u64)pc_first_dentry(dir);
		entry.name = (__u64)BPF_CORE_READ(name, name);
		entry.name_len = BPF_CORE_READ(name, len);
		on_name(session, mask, &entry, data, type);
	}
	return 0;
}

/*
 * With the group goes the tracing. A session that counts on it is tainted before the group closes.
 */
SEC("tp_btf/sched_process_exit")
int fsnotify_owner_exit(void *ctx)
{
	__u32 thread = bpf_get_current_pid_tgid();
	__u64 *id = bpf_map_lookup_elem(&file_owners, &thread);
	struct pc_session *session = id ? pc_session_of(*id) : NULL;
	struct pc_work *work __work = NULL;

	if (!id)
		return 0;
	bpf_map_delete_elem(&file_owners, &thread);
	if (!session || session->closed || !pc_taint_raise_session(session->id, PC_TAINT_NARROW))
		return 0;
	work = pc_work_claim(session);
	if (!work)
		return 0;
	pc_event_begin_current(work, PC_EVENT_TAINT);
	work->event.reason = PC_REASON_UNWATCHED;
	work->event.flags |= PC_EVENT_URGENT;
	pc_event_submit(work);
	return 0;
}
