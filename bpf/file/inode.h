/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading what the file programs need of inodes and dentries. */
#pragma once

#include "core/session.h"
#include "file/maps.h"

/* Returns whether there is an inode at @address. */
bool pc_inode_read(struct pc_inode_stat *stat, const struct pc_traced_fs *fs, __u64 address);

/* These give what pc_place_of or pc_entry_of would, and `dev`, at a fraction of the cost. */
pc_void pc_place_read(struct pc_place *place, __u64 address, bool as_entry);

/* The same for an open file, by the address of its f_path. Returns its f_mode. */
__u32 pc_place_read_file(struct pc_place *place, __u64 f_path);

/*
 * A digest of the dentry at @address and of all above it, which changes when any of them is renamed
 * or replaced. 0 if they are too many.
 */
__u64 pc_dentry_ancestry(__u64 address);

/* The path of @place below the dentry @root, with no leading slash. */
pc_void pc_path_below(struct pc_path *path, const struct pc_place *place, __u64 root);

/* Whether the struct file at @address is one with no inode of its own, as inotify's is. */
bool pc_file_is_anonymous(__u64 address);

/* Identifies the inode of the dentry at @address, and returns its parent. */
__u64 pc_inode_climb(struct pc_inode *identity, const struct pc_traced_fs *fs, __u64 address);

/* The hash of @len bytes at @name, as a name in @object. */
__u64 pc_inode_hash(struct pc_work *work, const struct pc_object *object, __u64 name, __u32 len);

/*
 * The hash of work->file.trail's path with one more name: that of @dentry, or with 0 the place's.
 */
__u64 pc_inode_hash_below(struct pc_work *work, __u64 dentry);

static __always_inline struct pc_traced_fs *pc_traced_fs_on(const struct pc_session *session,
							    __u32 dev)
{
	return bpf_map_lookup_elem(&file_systems,
				   &(struct pc_id_key){ pc_policy_key(session), dev });
}

static __always_inline struct pc_traced_fs *pc_traced_fs_of(const struct pc_session *session,
							    __u64 inode)
{
	return pc_traced_fs_on(session, BPF_CORE_READ((struct inode *)inode, i_sb, s_dev));
}

/* Stamps and NFS generations are made with this, so it is part of the store's format. */
static __always_inline __u64 pc_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

static __always_inline __u64 pc_inode_at(__u64 dentry)
{
	return (__u64)BPF_CORE_READ((struct dentry *)dentry, d_inode);
}

static __always_inline __u64 pc_parent_of(__u64 dentry)
{
	return (__u64)BPF_CORE_READ((struct dentry *)dentry, d_parent);
}

static __always_inline struct pc_place pc_place_of(const struct dentry *dentry)
{
	return (struct pc_place){ .dentry = (__u64)dentry, .inode = pc_inode_at((__u64)dentry) };
}

/* The same as a name in its directory, which stays true of a dentry that is negative. */
static __always_inline struct pc_place pc_entry_of(const struct dentry *dentry)
{
	return (struct pc_place){
		.dentry = pc_parent_of((__u64)dentry),
		.name = (__u64)BPF_CORE_READ(dentry, d_name.name),
		.inode = pc_inode_at((__u64)dentry),
		.name_len = BPF_CORE_READ(dentry, d_name.len),
	};
}

/* An open file's own name may have been removed, and then its one link is another. */
static __always_inline bool pc_has_other_names(const struct pc_place *place)
{
	struct dentry *dentry = (void *)place->dentry;
	struct inode *inode = (void *)place->inode;
	__u32 links = BPF_CORE_READ(inode, i_nlink);

	return links > 1 || (links && !BPF_CORE_READ(dentry, d_hash.pprev));
}

/* The dentry of the directory that holds @place. */
static __always_inline __u64 pc_directory_of(const struct pc_place *place)
{
	return place->name ? place->dentry : pc_parent_of(place->dentry);
}

/* What the current task has open as @fd, or NULL. It holds no reference. */
static __always_inline struct file *pc_file_of(__u32 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	struct file *file = NULL;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	return file;
}
