// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * inotify and fanotify on the fsnotify back end. Their own descriptors make no fsnotify events, and
 * a mark does not say whose it is, so the only place to see a watcher is the return of its read.
 */
#include "file/change.h"
#include "file/watch.h"

#define SMALLEST_EVENT 16

static __always_inline bool is_notification(struct file *file)
{
	char name[12] = "";

	if (!pc_file_is_anonymous((__u64)file))
		return false;
	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	return pc_equals(name, "inotify") || pc_equals(name, "[fanotify]");
}

SEC("tp_btf/sys_exit")
int BPF_PROG(fsnotify_read_exit, struct pt_regs *regs, long result)
{
	int fd = result >= SMALLEST_EVENT ? pc_descriptor_being_read(regs) : -1;
	struct pc_session *session = fd >= 0 ? pc_file_session(PC_FILES_FSNOTIFY) : NULL;
	struct file *file = session ? pc_file_of(fd) : NULL;

	if (file && is_notification(file))
		pc_watch_read(session, (__u64)file);
	return 0;
}
