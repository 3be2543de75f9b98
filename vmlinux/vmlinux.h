/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The kernel's own types, with just the fields that the programs read. libbpf relocates them
 * against the running kernel's BTF, so their order means nothing and one header serves every
 * architecture.
 */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_map {
	__u32 max_entries;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct hlist_bl_node {
	struct hlist_bl_node **pprev;
};

struct list_head {
	struct list_head *next;
};

struct qstr {
	__u32 hash;
	__u32 len;
	const unsigned char *name;
};

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	__s64 counter;
} atomic64_t;

struct rw_semaphore {
	atomic64_t count;
	atomic64_t owner;
};

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

typedef struct {
	__u8 b[16];
} uuid_t;

struct super_block {
	__u32 s_dev;
	unsigned long s_magic;
	uuid_t s_uuid;
};

struct inode {
	__u16 i_mode;
	struct super_block *i_sb;
	unsigned long i_ino;
	__u32 i_generation;
	struct hlist_head i_dentry;
	unsigned int i_nlink;
	__s64 i_size;
	__s64 i_ctime_sec, i_mtime_sec;
	__u32 i_ctime_nsec, i_mtime_nsec;
	atomic_t i_writecount;
	struct rw_semaphore i_rwsem;
};

struct inode___6_1 {
	void *i_fsnotify_marks;
	struct timespec64 i_ctime, i_mtime;
};

struct inode___6_7 {
	struct timespec64 __i_ctime, __i_mtime;
};

typedef struct seqcount {
	unsigned int sequence;
} seqcount_t;

typedef struct seqcount_spinlock {
	seqcount_t seqcount;
} seqcount_spinlock_t;

struct dentry {
	seqcount_spinlock_t d_seq;
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
	struct hlist_node d_alias;
};

struct dentry___d_u {
	union {
		struct hlist_node d_alias;
	} d_u;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	unsigned int f_mode;
	unsigned int f_flags;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct iattr {
	unsigned int ia_valid;
};

struct renamedata {
	struct dentry *old_dentry;
	struct dentry *new_dentry;
	unsigned int flags;
};

struct fsnotify_rename_data {
	struct dentry *moved;
};

struct fsnotify_group {
	struct list_head marks_list;
};

struct fsnotify_mark_connector {
	unsigned char type;
	void *obj;
};

struct fsnotify_mark {
	struct list_head g_list;
	struct fsnotify_mark_connector *connector;
};

struct fsnotify_sb_info {
	struct fsnotify_mark_connector *sb_marks;
};

enum fsnotify_data_type {
	FSNOTIFY_EVENT_PATH,
	FSNOTIFY_EVENT_INODE,
	FSNOTIFY_EVENT_DENTRY,
	FSNOTIFY_EVENT_RENAME,
};

struct kernfs_node {
	__u64 id;
	const char *name;
};

struct cgroup {
	int level;
	struct kernfs_node *kn;
	struct cgroup *ancestors[];
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct mm_struct {
	unsigned long arg_start, arg_end;
	struct file *exe_file;
};

typedef struct {
	__u32 val;
} kuid_t;

struct user_namespace {
	int level;
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
};

struct cred {
	kuid_t uid;
};

struct task_struct {
	int tgid;
	char comm[16];
	__u64 self_exec_id;
	__u64 start_boottime;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	const struct cred *real_cred;
	struct mm_struct *mm;
	struct files_struct *files;
	struct nsproxy *nsproxy;
	struct css_set *cgroups;
};

struct pt_regs___x86 {
	unsigned long di;
	unsigned long orig_ax;
};

struct pt_regs___arm64 {
	__u64 orig_x0;
	__s32 syscallno;
};

struct net {
	__u64 net_cookie;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct sock_common {
	possible_net_t skc_net;
	unsigned long skc_flags;
	atomic64_t skc_cookie;
};

enum special_kfunc_type {
	KF_bpf_rdonly_cast,
};

enum sock_flags {
	SOCK_DONE,
};

struct sock_cgroup_data {
	struct cgroup *cgroup;
};

struct sock {
	struct sock_common __sk_common;
	struct sock_cgroup_data sk_cgrp_data;
};

struct socket {
	struct sock *sk;
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	int len;
	struct sockaddr_un name[];
};

struct unix_sock {
	struct unix_address *addr;
	struct path path;
};

struct sk_buff {
	struct sock *sk;
	unsigned char *head;
	unsigned int end;
};

struct skb_shared_info {
	__u8 flags;
	__u8 nr_frags;
};

#pragma clang attribute pop
