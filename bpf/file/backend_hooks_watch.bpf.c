// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The security hooks for inotify, fanotify and dnotify. */
#include "file/backend_hooks.h"
#include "file/watch.h"

SEC("fmod_ret/security_path_notify")
int BPF_PROG(hook_may_watch, const struct path *path)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place;

	if (!session || (path->dentry->d_inode->i_mode & S_IFMT) != S_IFDIR)
		return 0;
	place = pc_place_of(path->dentry);
	return pc_hook_verdict(pc_writer_check(session, PC_CONSUME_LIST, &place));
}

/* A read may wait for its events, so it is judged when it returns. */
#define READ_HOOK(name)                                                              \
	SEC("fexit/" #name "_read")                                                  \
	int BPF_PROG(hook_##name, struct file *file)                                 \
	{                                                                            \
		struct pc_session *session = pc_hooks_session();                     \
		__u64 length = 0;                                                    \
                                                                                     \
		if (session && !bpf_get_func_ret(ctx, &length) && (__s64)length > 0) \
			pc_watch_read(session, pc_address(file));                    \
		return 0;                                                            \
	}

READ_HOOK(inotify)
READ_HOOK(fanotify)
