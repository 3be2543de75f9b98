// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What the file programs read most often, they read here, in the one file that can use direct
 * loads. That includes all in which filesystems differ: what tells their files apart for good.
 */
#define PC_DIRECT_LOADS

#include <linux/magic.h>

#include "core/path.h"
#include "file/inode.h"

#define NFS_HANDLE_MAX 128
#define ANCESTORS_MAX 24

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
	work->file.name.words[pc_index(len / sizeof(__u64), PC_NAME_WORDS)] = 0;
	if (len)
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

static __always_inline __u32 dev_of(struct dentry *dentry)
{
	struct super_block *filesystem = PC_READ(dentry, d_sb);

	return PC_READ(filesystem, s_dev);
}

__noinline pc_void pc_place_read(struct pc_place *place, __u64 address, bool as_entry)
{
	struct dentry *dentry = (void *)address;

	if (!place)
		return 0;
	*place = (struct pc_place){ address, .inode = (__u64)PC_READ(dentry, d_inode),
				    .dev = dev_of(dentry) };
	if (!as_entry)
		return 0;
	place->dentry = (__u64)PC_READ(dentry, d_parent);
	place->name = (__u64)PC_READ(dentry, d_name.name);
	place->name_len = PC_READ(dentry, d_name.len);
	return 0;
}

/* Before 6.5, overlayfs goes on through a file of the layer that bears the overlay's path. */
__noinline __u32 pc_place_read_file(struct pc_place *place, __u64 f_path)
{
	struct file *file = pc_container_of(f_path, struct file, f_path);
	struct dentry *dentry = PC_READ(file, f_path.dentry);
	struct inode *inode = PC_READ(file, f_inode);

	if (!place)
		return 0;
	if (PC_READ(dentry, d_inode) != inode)
		dentry = pc_first_dentry(inode);
	*place = (struct pc_place){ (__u64)dentry, .inode = dentry ? (__u64)inode : 0,
				    .dev = dev_of(dentry) };
	return PC_READ(file, f_mode);
}

__noinline bool pc_file_is_anonymous(__u64 address)
{
	struct inode *inode = PC_READ((struct file *)address, f_inode);
	struct super_block *filesystem = PC_READ(inode, i_sb);

	return PC_READ(filesystem, s_magic) == ANON_INODE_FS_MAGIC;
}

/* A rename moves d_seq on. A dentry that is made at the address of an old one has a new inode. */
__noinline __u64 pc_dentry_ancestry(__u64 address)
{
	struct dentry *dentry = (void *)address, *parent;
	__u64 digest = 0;

#pragma clang loop unroll(disable)
	for (int i = 0; i < ANCESTORS_MAX; i++, dentry = parent) {
		struct inode *inode = PC_READ(dentry, d_inode);

		digest = pc_mix(pc_mix(digest, (__u64)dentry), PC_READ(inode, i_ino));
		digest = pc_mix(digest, (__u64)PC_READ(dentry, d_seq.seqcount.sequence) << 32 |
						(PC_READ(dentry, d_name.hash) ^
						 PC_READ(inode, i_generation)));
		parent = PC_READ(dentry, d_parent);
		if (parent == dentry)
			return digest | 1;
	}
	return 0;
}

struct walk {
	struct pc_path *path;
};

static long below_step(__u32 i, struct walk *walk)
{
	struct pc_path *path = walk->path;

	path->done = path->dentry == path->stop;
	return path->done ? PC_STOP : pc_path_climb(path, (void *)path->dentry);
}

__noinline pc_void pc_path_below(struct pc_path *path, const struct pc_place *place, __u64 root)
{
	struct walk walk = { path };

	if (!path || !place)
		return 0;
	pc_path_begin(path, PC_PART_MAX);
	if (place->name)
		pc_path_prepend(path, (void *)place->name, place->name_len);
	path->dentry = place->dentry;
	path->stop = root;
	bpf_loop(PC_PART_MAX, below_step, &walk, 0);
	if (pc_path_len(path))
		path->start++;
	return 0;
}
