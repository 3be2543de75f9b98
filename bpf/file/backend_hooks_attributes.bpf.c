// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The security hooks for attributes and symbolic links. */
#include "file/backend_hooks.h"
#include "file/writer_lookup.h"

static __always_inline int report_change(void *ctx, __u32 change, struct dentry *dentry)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place = { 0 };

	if (!session || !pc_call_succeeded(ctx))
		return 0;
	pc_place_read(&place, pc_address(dentry), false);
	pc_file_changed(session, change, &place);
	return 0;
}

#define ATTR_HOOKS(name, flags)                                           \
	SEC("fmod_ret/security_inode_" #name)                             \
	int BPF_PROG(hook_may_##name, void *idmap, struct dentry *dentry) \
	{                                                                 \
		return pc_hooks_permit(PC_OP_ATTR, dentry);               \
	}                                                                 \
	SEC("fexit/vfs_" #name)                                           \
	int BPF_PROG(hook_##name, void *idmap, struct dentry *dentry)     \
	{                                                                 \
		return report_change(ctx, PC_OP_ATTR | (flags), dentry);  \
	}

ATTR_HOOKS(setxattr, PC_CHANGE_VALUE)
ATTR_HOOKS(removexattr, 0)
/* ACLs have had functions of their own since 6.2. */
ATTR_HOOKS(set_acl, 0)
ATTR_HOOKS(remove_acl, 0)

SEC("fmod_ret/security_inode_setattr")
int BPF_PROG(hook_may_setattr, void *idmap, struct dentry *dentry, struct iattr *attr)
{
	return pc_hooks_permit(attr->ia_valid & ATTR_SIZE ? PC_OP_TRUNCATE : PC_OP_ATTR, dentry);
}

SEC("fexit/notify_change")
int BPF_PROG(hook_setattr, void *idmap, struct dentry *dentry, struct iattr *attr)
{
	return report_change(ctx, attr->ia_valid & ATTR_SIZE ? PC_OP_TRUNCATE : PC_OP_ATTR, dentry);
}

static __always_inline int consume(__u32 op, struct dentry *dentry)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place = { 0 };

	if (!session)
		return 0;
	pc_place_read(&place, pc_address(dentry), false);
	return pc_hook_verdict(pc_writer_check(session, op, &place));
}

#define CONSUME_HOOK(name, op)                           \
	SEC("fmod_ret/security_inode_" #name)            \
	int BPF_PROG(hook_##name, struct dentry *dentry) \
	{                                                \
		return consume(op, dentry);              \
	}

CONSUME_HOOK(readlink, PC_CONSUME_READLINK)
CONSUME_HOOK(follow_link, PC_CONSUME_READLINK)
CONSUME_HOOK(listxattr, PC_CONSUME_GETXATTR)

/*
 * `ls -l` asks every file for its system.* and security.* attributes, and an overlay asks for its
 * own at each lookup.
 */
SEC("fmod_ret/security_inode_getxattr")
int BPF_PROG(hook_getxattr, struct dentry *dentry, const char *name)
{
	char start[sizeof("trusted.overlay.")] = "";

	bpf_probe_read_kernel_str(start, sizeof(start), name);
	if (start[0] == 's' || pc_equals(start, "trusted.overlay."))
		return 0;
	return consume(PC_CONSUME_GETXATTR, dentry);
}
