/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The security-hook back end. A change is permitted in its security hook, and reported when its vfs
 * function returns success; reads and writes are judged as they are permitted. These are not lsm/
 * programs, which attach without an error and never run where BPF LSM is off.
 */
#pragma once

#include <linux/errno.h>

#include "file/change.h"

static __always_inline struct pc_session *pc_hooks_session(void)
{
	return pc_file_session(PC_FILES_HOOKS);
}

/* Shows the verifier that a hook returns 0 or -errno. */
static __always_inline int pc_hook_verdict(int error)
{
	asm volatile("" : "+r"(error));
	if (error == -EXDEV)
		return -EXDEV;
	if (error == -ENOENT)
		return -ENOENT;
	if (error == -ENOBUFS)
		return -ENOBUFS;
	return error < 0 ? -EPERM : 0;
}

static __always_inline bool pc_call_succeeded(void *ctx)
{
	__u64 ret = 0;

	return !bpf_get_func_ret(ctx, &ret) && !(int)ret;
}

static __always_inline int pc_hooks_permit(__u32 op, struct dentry *dentry)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place = { 0 };

	if (!session)
		return 0;
	pc_place_read(&place, pc_address(dentry), false);
	return pc_hook_verdict(pc_file_permit(session, op, &place));
}
