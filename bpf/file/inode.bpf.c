// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Filesystems differ in what tells their files apart for good. That is all here. */
#define PC_DIRECT_LOADS /* most of what the file programs read, they read here */

#include <linux/limits.h>

#include "file/inode.h"

#define NFS_HANDLE_MAX 128

/* struct nfs_fh is a 16-bit size and then the bytes. */
static __always_inline __u32 nfs_handle_digest(__u64 handle)
{
	__u64 digest = 0;
	__u16 size = 0;

	bpf_probe_read_kernel(&size, sizeof(size), (void *)handle);
	for (__u32 at = 0; at < NFS_HANDLE_MAX && at < size; at += sizeof(__u64)) {
		__u64 word = 0;

		bpf_probe_read_kernel(&word, pc_cap(size - at, sizeof(word)),
				      (void *)(handle + sizeof(size) + at));
		digest = pc_mix(digest, word);
	}
	return digest;
}

__noinline bool pc_inode_read(struct pc_inode_stat *stat, const struct pc_traced_fs *fs,
			      __u64 address)
{
	struct inode *inode = (void *)address, *upper = NULL;
	struct pc_inode identity;

	if (!stat || !fs || !inode)
		return false;
	stat->address = address;
	stat->remote = fs->remote;
	stat->locked = pc_inode_is_locked_by_another(inode);
	if (fs->kind == PC_FS_OVERLAY)
		upper = pc_overlay_upper(inode);
	stat->lower = fs->kind == PC_FS_OVERLAY && !upper;
	inode = upper ?: inode;

	identity = pc_inode_in(inode, fs);
	if (fs->kind == PC_FS_NFS && fs->from_inode)
		identity.generation = nfs_handle_digest(address + fs->from_inode);
	stat->object = (struct pc_object){ identity.ino, fs->number,
					   stat->lower ? ~0U : identity.generation };
	stat->ctime = pc_inode_ctime(inode);
	stat->mtime = pc_inode_mtime(inode);
	stat->size = PC_READ(inode, i_size);
	stat->type = PC_READ(inode, i_mode) & S_IFMT;
	stat->open_for_writing = PC_READ(inode, i_writecount.counter) > 0;
	return true;
}

__noinline __u64 pc_inode_climb(struct pc_inode *identity, const struct pc_traced_fs *fs,
				__u64 address)
{
	struct dentry *dentry = (void *)address;

	if (!identity || !fs)
		return 0;
	*identity = pc_inode_in(PC_READ(dentry, d_inode), fs);
	return (__u64)PC_READ(dentry, d_parent);
}

static __always_inline __u64 hash_name(struct pc_work *work, __u64 name, __u32 len)
{
	__builtin_memset(work->file.name.words, 0, sizeof(work->file.name.words));
	bpf_probe_read_kernel(work->file.name.words, pc_cap(len, NAME_MAX), (void *)name);
	return pc_hash_name(work->file.fs.hash_key, &work->file.name, len);
}

__noinline __u64 pc_inode_hash(struct pc_work *work, const struct pc_object *object, __u64 name,
			       __u32 len)
{
	if (!work || !object)
		return 0;
	work->file.name.object = *object;
	return hash_name(work, name, len);
}

__noinline __u64 pc_inode_hash_below(struct pc_work *work, __u64 dentry)
{
	struct dentry *named = (void *)dentry;

	if (!work || (!named && !work->file.place.name))
		return 0;
	work->file.name.object = (struct pc_object){ work->file.trail.hash };
	return hash_name(work, named ? (__u64)PC_READ(named, d_name.name) : work->file.place.name,
			 named ? PC_READ(named, d_name.len) : work->file.place.name_len);
}
