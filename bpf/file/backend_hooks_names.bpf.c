// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The security hooks for names that come and go. */
#include <linux/btrfs.h>
#include <linux/fs.h>

#include "core/quota.h"
#include "file/backend_hooks.h"
#include "file/unjudged.h"

/* Which argument holds the dentry, set by the loader from the kernel's BTF. */
const volatile __u8 vfs_dentry_arg[PC_VFS_CALLS] = { 0 };

/* When vfs_rename or vfs_unlink returns, its dentry has lost the old name or the inode. */
struct earlier {
	struct pc_place place;
	char name[NAME_MAX + 1];
};

struct earlier_key {
	__u64 session, task, dentry;
};

#define QUOTA_OF_EARLIER 128

PC_LRU(file_earlier, 1 << 13, struct earlier_key, struct earlier);

static __always_inline struct earlier_key earlier_key(const struct pc_session *session,
						      const struct dentry *dentry)
{
	return (struct earlier_key){ session->id, bpf_get_current_pid_tgid(), (__u64)dentry };
}

__noinline pc_void pc_hooks_remember(const struct pc_session *session, __u64 dentry)
{
	struct earlier earlier = { pc_entry_of((void *)dentry) };
	struct earlier_key key;

	if (!session || !pc_traced_fs_of(session, earlier.place.inode))
		return 0;
	key = earlier_key(session, (void *)dentry);
	bpf_probe_read_kernel(earlier.name, pc_cap(earlier.place.name_len, NAME_MAX),
			      (void *)earlier.place.name);
	pc_quota_put(&file_earlier, PC_QUOTA_EARLIER,
		     pc_quota_now(PC_QUOTA_EARLIER, PC_ENTRIES(file_earlier), QUOTA_OF_EARLIER),
		     &key, &earlier);
	return 0;
}

static __always_inline int permit_name(__u32 op, struct dentry *dentry)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place = { 0 };

	if (!session)
		return 0;
	if (op == PC_OP_UNLINK || op == PC_OP_RMDIR)
		pc_hooks_remember(session, pc_address(dentry));
	pc_place_read(&place, pc_address(dentry), true);
	return pc_hook_verdict(pc_file_permit(session, op, &place));
}

static __always_inline int report_name(void *ctx, enum pc_vfs_call call, __u32 op)
{
	struct pc_session *session = pc_hooks_session();
	struct earlier_key key;
	struct earlier *earlier;
	struct pc_place place;
	__u64 dentry = 0;

	if (!session)
		return 0;
	if (vfs_dentry_arg[call] == PC_VFS_RETURNS_DENTRY)
		bpf_get_func_ret(ctx, &dentry);
	else
		bpf_get_func_arg(ctx, vfs_dentry_arg[call], &dentry);
	if (!dentry || dentry >= (__u64)-MAX_ERRNO)
		return 0;
	place = pc_entry_of((void *)dentry);
	if (op == PC_OP_UNLINK || op == PC_OP_RMDIR) {
		key = earlier_key(session, (void *)dentry);
		earlier = bpf_map_lookup_elem(&file_earlier, &key);
		place.inode = earlier ? earlier->place.inode : 0;
		pc_quota_delete(&file_earlier, PC_QUOTA_EARLIER, &key);
	}
	if (vfs_dentry_arg[call] != PC_VFS_RETURNS_DENTRY && !pc_call_succeeded(ctx))
		return 0;
	if (op == PC_OP_LINK || op == PC_OP_UNLINK)
		pc_file_relinked(session, place.inode, 0);
	pc_file_changed(session, op, &place);
	return 0;
}

#define REPORT_NAME(name, call, op)                \
	SEC("fexit/vfs_" #name)                    \
	int hook_##name(void *ctx)                 \
	{                                          \
		return report_name(ctx, call, op); \
	}

#define NAME_HOOKS(name, call, op)                                              \
	SEC("fmod_ret/security_inode_" #name)                                   \
	int BPF_PROG(hook_may_##name, struct inode *dir, struct dentry *dentry) \
	{                                                                       \
		return permit_name(op, dentry);                                 \
	}                                                                       \
	REPORT_NAME(name, call, op)

NAME_HOOKS(create, PC_VFS_CREATE, PC_OP_CREATE)
NAME_HOOKS(mknod, PC_VFS_MKNOD, PC_OP_CREATE)
NAME_HOOKS(mkdir, PC_VFS_MKDIR, PC_OP_MKDIR)
NAME_HOOKS(symlink, PC_VFS_SYMLINK, PC_OP_SYMLINK)
NAME_HOOKS(unlink, PC_VFS_UNLINK, PC_OP_UNLINK)
NAME_HOOKS(rmdir, PC_VFS_RMDIR, PC_OP_RMDIR)
REPORT_NAME(link, PC_VFS_LINK, PC_OP_LINK)

static __always_inline int permit_move(struct pc_session *session, __u32 op, struct dentry *old,
				       struct dentry *new)
{
	struct pc_place from = pc_entry_of(old), to = pc_entry_of(new);

	return pc_file_permit_move(session, op, &from, &to);
}

SEC("fmod_ret/security_inode_link")
int BPF_PROG(hook_may_link, struct dentry *old, struct inode *dir, struct dentry *new)
{
	struct pc_session *session = pc_hooks_session();

	return session ? pc_hook_verdict(permit_move(session, PC_OP_LINK, old, new)) : 0;
}

SEC("fmod_ret/security_inode_rename")
int BPF_PROG(hook_may_rename, struct inode *old_dir, struct dentry *old, struct inode *new_dir,
	     struct dentry *new, unsigned int flags)
{
	struct pc_session *session = pc_hooks_session();
	int error;

	if (!session)
		return 0;
	pc_hooks_remember(session, pc_address(old));
	error = permit_move(session, PC_OP_RENAME, old, new);
	if (!error && (flags & RENAME_EXCHANGE))
		error = permit_move(session, PC_OP_RENAME, new, old);
	return pc_hook_verdict(error);
}

SEC("fexit/vfs_rename")
int BPF_PROG(hook_rename, struct renamedata *rename)
{
	struct pc_session *session = pc_hooks_session();
	struct dentry *moved, *other;
	struct earlier *earlier;
	struct earlier_key key;
	struct pc_place from, to = { 0 };

	if (!session)
		return 0;
	moved = BPF_CORE_READ(rename, old_dentry);
	other = BPF_CORE_READ(rename, new_dentry);
	key = earlier_key(session, moved);
	earlier = bpf_map_lookup_elem(&file_earlier, &key);
	if (pc_call_succeeded(ctx)) {
		pc_place_read(&to, (__u64)moved, true);
		/* If it is forgotten, it came from outside. */
		from = (struct pc_place){ .inode = to.inode };
		if (earlier) {
			from = earlier->place;
			from.name = (__u64)earlier->name;
		}
		pc_file_renamed(session, &from, &to);
		from = to;
		pc_place_read(&to, (__u64)other, true);
		from.inode = to.inode;
		if (rename->flags & RENAME_EXCHANGE)
			pc_file_renamed(session, &from, &to);
		else if (to.inode)
			pc_file_relinked(session, to.inode, 0);
	}
	pc_quota_delete(&file_earlier, PC_QUOTA_EARLIER, &key);
	return 0;
}

SEC("fentry/security_inode_free")
int BPF_PROG(hook_free, struct inode *inode)
{
	struct pc_session *session = inode->i_nlink ? NULL : pc_hooks_session();

	if (session)
		pc_file_gone(session, pc_address(inode));
	return 0;
}

/*
 * btrfs makes a subvolume by ioctl, with no other hook. It is taken as made once it is permitted.
 */
static __always_inline int permit_subvolume(const struct pc_session *session, __u64 directory,
					    __u32 op, __u64 user_name)
{
	struct earlier_key key = earlier_key(session, (void *)directory);
	struct earlier *earlier;
	struct pc_place place;
	int error;

	pc_hooks_remember(session, directory); /* for room to hold the name */
	earlier = bpf_map_lookup_elem(&file_earlier, &key);
	place = (struct pc_place){ directory };
	if (!earlier)
		return pc_unjudged_change(session, &place);
	error = (int)bpf_probe_read_user_str(earlier->name, sizeof(earlier->name),
					     (void *)user_name);
	place = (struct pc_place){ directory, (__u64)earlier->name, 0, error > 0 ? error - 1 : 0 };
	error = pc_file_permit(session, op, &place);
	if (!error && op == PC_OP_MKDIR)
		pc_file_changed(session, op, &place);
	pc_quota_delete(&file_earlier, PC_QUOTA_EARLIER, &key);
	return error;
}

static __always_inline int permit_ioctl(struct file *file, unsigned int command, __u64 argument)
{
	__u64 name = argument + offsetof(struct btrfs_ioctl_vol_args, name);
	struct pc_session *session = pc_hooks_session();
	__u32 op = PC_OP_MKDIR;

	if (!session)
		return 0;
	switch (command) {
	case FS_IOC_SETFLAGS:
	case FS_IOC32_SETFLAGS:
	case FS_IOC_FSSETXATTR:
		return pc_hooks_permit(PC_OP_ATTR, file->f_path.dentry);
	case BTRFS_IOC_SNAP_DESTROY:
	case BTRFS_IOC_SNAP_DESTROY_V2:
		op = PC_OP_RMDIR;
		break;
	case BTRFS_IOC_SUBVOL_CREATE:
	case BTRFS_IOC_SUBVOL_CREATE_V2:
	case BTRFS_IOC_SNAP_CREATE:
	case BTRFS_IOC_SNAP_CREATE_V2:
		break;
	default:
		return 0;
	}
	if (_IOC_NR(command) >= _IOC_NR(BTRFS_IOC_SNAP_CREATE_V2))
		name = argument + offsetof(struct btrfs_ioctl_vol_args_v2, name);
	return pc_hook_verdict(
		permit_subvolume(session, pc_address(file->f_path.dentry), op, name));
}

#define IOCTL_HOOK(name)                                                                       \
	SEC("fmod_ret/security_file_" #name)                                                   \
	int BPF_PROG(hook_may_##name, struct file *file, unsigned int command, __u64 argument) \
	{                                                                                      \
		return permit_ioctl(file, command, argument);                                  \
	}

IOCTL_HOOK(ioctl)
/* Before 6.8, and 6.1.76, 32-bit calls pass the other one. */
IOCTL_HOOK(ioctl_compat)
