// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The fsnotify back end, for kernels that refuse the security hooks. The tracepoint runs in the
 * acting task, after the operation and before its call returns. It fires only on filesystems that
 * someone watches, which the loader sees to.
 */
#include <linux/fanotify.h>

#include "file.h"

/* fanotify's event bits are fsnotify's own. */
#define CHANGES (FAN_MODIFY | FAN_ATTRIB | FAN_ACCESS)

#define is_data(type, name) ((type) == bpf_core_enum_value(enum fsnotify_data_type, name))

static __always_inline void on_open_file(struct pc_session *session, __u32 mask, const void *f_path)
{
	__u32 mode;

	if (mask & FAN_OPEN) {
		mode = BPF_CORE_READ(pc_container_of(f_path, struct file, f_path), f_mode);
		if (!(mode & FMODE_WRITE))
			return;
		pc_file_opened(session, f_path);
		/* Nothing reports a mapping, so an open that would allow a writable one counts. */
		if (!(mode & FMODE_READ))
			return;
	} else if (!(mask & FAN_MODIFY)) {
		return;
	}
	pc_file_report_write(session, f_path);
}

static __always_inline void on_dentry(struct pc_session *session, __u32 mask, const void *dentry)
{
	__u32 op = PC_OP_ATTR;

	if ((mask & FAN_CREATE) && (mask & FAN_ONDIR))
		op = PC_OP_MKDIR;
	else if (mask & FAN_CREATE)
		op = pc_file_type(dentry) == S_IFLNK ? PC_OP_SYMLINK : PC_OP_CREATE;
	else if ((mask & FAN_MODIFY) && !pc_in_utimensat())
		op = PC_OP_TRUNCATE;
	else if (!(mask & CHANGES))
		return;
	pc_file_report_dentry(session, op, dentry);
}

SEC("tp_btf/fsnotify")
int BPF_PROG(fsnotify_event, __u32 mask, const void *data, __u32 type, struct inode *dir,
	     const struct qstr *name)
{
	struct pc_session *session = pc_file_session(PC_FILES_FSNOTIFY);
	struct pc_place entry, moved = { 0 };

	if (!session)
		return 0;
	if (is_data(type, FSNOTIFY_EVENT_PATH)) {
		on_open_file(session, mask, data);
		return 0;
	}
	if (is_data(type, FSNOTIFY_EVENT_DENTRY) && !(mask & FAN_RENAME)) {
		on_dentry(session, mask, data);
		return 0;
	}
	if (!(mask & (FAN_RENAME | FAN_CREATE | FAN_DELETE)) || !dir || !name)
		return 0;

	entry.dentry = (__u64)pc_dentry_of_dir(dir);
	entry.name = (__u64)BPF_CORE_READ(name, name);
	entry.name_len = BPF_CORE_READ(name, len);
	if (mask & FAN_RENAME) {
		moved.dentry = (__u64)pc_fsnotify_moved(data, type);
		pc_file_report_rename(session, &entry, &moved);
	} else if (mask & FAN_CREATE) { /* only a link comes with an inode in place of a dentry */
		pc_file_report(session, PC_OP_LINK, &entry);
	} else {
		pc_file_report(session, mask & FAN_ONDIR ? PC_OP_RMDIR : PC_OP_UNLINK, &entry);
	}
	return 0;
}
