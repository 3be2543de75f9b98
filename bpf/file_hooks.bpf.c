// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The security-hook back end. Changes to names are reported when their vfs function returns
 * success; writes when they have been permitted. These are not lsm/ programs, which attach without
 * an error and never run where BPF LSM is off.
 */
#include <linux/fs.h>
#include <linux/mman.h>

#include "file.h"

/* Which argument holds the dentry, set by the loader from the kernel's BTF. */
const volatile __u8 vfs_dentry_arg[PC_VFS_CALLS] = { 0 };

/* By the time that vfs_rename returns, the old name is gone, so it is kept from the hook within. */
struct old_name {
	__u64 parent;
	__u32 len;
	char text[NAME_MAX + 1];
};

struct rename_key {
	__u64 session, task, dentry;
};

PC_LRU(renames, 1 << 12, struct rename_key, struct old_name);

static __always_inline bool succeeded(void *ctx)
{
	__u64 ret = 0;

	return !bpf_get_func_ret(ctx, &ret) && !(int)ret;
}

static __always_inline int report_call(void *ctx, enum pc_vfs_call call, __u32 op)
{
	struct pc_session *session = pc_file_session(PC_FILES_HOOKS);
	__u64 dentry = 0;

	if (!session)
		return 0;
	if (vfs_dentry_arg[call] == PC_VFS_RETURNS_DENTRY)
		bpf_get_func_ret(ctx, &dentry);
	else if (succeeded(ctx))
		bpf_get_func_arg(ctx, vfs_dentry_arg[call], &dentry);
	if (dentry && dentry < (__u64)-MAX_ERRNO)
		pc_file_report_dentry(session, op, (void *)dentry);
	return 0;
}

#define NAME_HOOK(name, call, op)                  \
	SEC("fexit/vfs_" #name)                    \
	int hook_##name(void *ctx)                 \
	{                                          \
		return report_call(ctx, call, op); \
	}

NAME_HOOK(create, PC_VFS_CREATE, PC_OP_CREATE)
NAME_HOOK(mknod, PC_VFS_MKNOD, PC_OP_CREATE)
NAME_HOOK(mkdir, PC_VFS_MKDIR, PC_OP_MKDIR)
NAME_HOOK(symlink, PC_VFS_SYMLINK, PC_OP_SYMLINK)
NAME_HOOK(link, PC_VFS_LINK, PC_OP_LINK)
NAME_HOOK(unlink, PC_VFS_UNLINK, PC_OP_UNLINK)
NAME_HOOK(rmdir, PC_VFS_RMDIR, PC_OP_RMDIR)

static __always_inline int report_change(void *ctx, __u32 op, struct dentry *dentry)
{
	struct pc_session *session = pc_file_session(PC_FILES_HOOKS);

	if (session && succeeded(ctx))
		pc_file_report_dentry(session, op, dentry);
	return 0;
}

#define ATTR_HOOK(name)                                               \
	SEC("fexit/vfs_" #name)                                       \
	int BPF_PROG(hook_##name, void *idmap, struct dentry *dentry) \
	{                                                             \
		return report_change(ctx, PC_OP_ATTR, dentry);        \
	}

ATTR_HOOK(setxattr)
ATTR_HOOK(removexattr)
/* ACLs have had functions of their own since 6.2. */
ATTR_HOOK(set_acl)
ATTR_HOOK(remove_acl)

SEC("fexit/notify_change")
int BPF_PROG(hook_setattr, void *idmap, struct dentry *dentry, struct iattr *attr)
{
	return report_change(ctx, attr->ia_valid & ATTR_SIZE ? PC_OP_TRUNCATE : PC_OP_ATTR, dentry);
}

/* open(2) creates files without vfs_create. The name exists even if this hook refuses the open. */
SEC("fentry/security_file_open")
int BPF_PROG(hook_open, struct file *file)
{
	struct pc_session *session = pc_file_session(PC_FILES_HOOKS);

	if (!session)
		return 0;
	if (file->f_mode & FMODE_WRITE)
		pc_file_opened(session, &file->f_path);
	if (file->f_mode & FMODE_CREATED)
		pc_file_report_dentry(session, PC_OP_CREATE, file->f_path.dentry);
	return 0;
}

static __always_inline int report_write(void *ctx, struct file *file)
{
	struct pc_session *session = pc_file_session(PC_FILES_HOOKS);

	if (session && succeeded(ctx))
		pc_file_report_write(session, &file->f_path);
	return 0;
}

SEC("fexit/security_file_permission")
int BPF_PROG(hook_write, struct file *file, int mask)
{
	return mask & MAY_WRITE ? report_write(ctx, file) : 0;
}

/* Stores pass no hook, so a shared mapping counts as a write if it could ever be made writable. */
SEC("fexit/security_mmap_file")
int BPF_PROG(hook_mmap, struct file *file, unsigned long prot, unsigned long flags)
{
	if (!file || !(flags & MAP_SHARED) || !(file->f_mode & FMODE_WRITE))
		return 0;
	return report_write(ctx, file);
}

SEC("fentry/security_inode_rename")
int BPF_PROG(hook_rename_begin, struct inode *old_dir, struct dentry *dentry)
{
	struct pc_session *session = pc_file_session(PC_FILES_HOOKS);
	struct rename_key key = { .task = bpf_get_current_pid_tgid(), .dentry = (__u64)dentry };
	struct old_name name = { 0 };

	if (!session)
		return 0;
	key.session = session->id;
	name.parent = (__u64)BPF_CORE_READ(dentry, d_parent);
	name.len = BPF_CORE_READ(dentry, d_name.len);
	bpf_probe_read_kernel(name.text, pc_cap(name.len, NAME_MAX),
			      BPF_CORE_READ(dentry, d_name.name));
	bpf_map_update_elem(&renames, &key, &name, BPF_ANY);
	return 0;
}

SEC("fexit/vfs_rename")
int BPF_PROG(hook_rename, struct renamedata *rename)
{
	struct pc_session *session = pc_file_session(PC_FILES_HOOKS);
	struct rename_key key = { .task = bpf_get_current_pid_tgid() };
	struct dentry *moved;
	struct old_name *name;
	struct pc_place from, to = { 0 };

	if (!session)
		return 0;
	moved = BPF_CORE_READ(rename, old_dentry);
	key.session = session->id;
	key.dentry = (__u64)moved;
	name = bpf_map_lookup_elem(&renames, &key);
	if (!name)
		return 0;
	if (succeeded(ctx)) {
		from = (struct pc_place){ name->parent, (__u64)name->text, name->len };
		to.dentry = (__u64)moved;
		pc_file_report_rename(session, &from, &to);
		if (rename->flags & RENAME_EXCHANGE) {
			from.dentry = (__u64)BPF_CORE_READ(moved, d_parent);
			from.name = (__u64)BPF_CORE_READ(moved, d_name.name);
			from.name_len = BPF_CORE_READ(moved, d_name.len);
			to.dentry = (__u64)BPF_CORE_READ(rename, new_dentry);
			pc_file_report_rename(session, &from, &to);
		}
	}
	bpf_map_delete_elem(&renames, &key);
	return 0;
}
