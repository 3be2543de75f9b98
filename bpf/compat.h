/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Everything that differs between kernels, and the kernel's constants that no UAPI header has. */
#pragma once

#include "vmlinux.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "pc/tables.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_NETLINK 16
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define LOOPBACK_IFINDEX 1
#define MAX_ERRNO 4095
#define NSEC_PER_SEC 1000000000ULL

#define MAY_WRITE 0x2
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_CREATED 0x100000
#define ATTR_SIZE 0x8
#define SKBFL_SHARED_FRAG 0x2

#define S_IFMT 0170000
#define S_IFDIR 0040000
#define S_IFREG 0100000
#define S_IFLNK 0120000

#define pc_container_of(ptr, type, field) \
	((type *)((char *)(ptr)-bpf_core_field_offset(type, field)))

/* A directory has one alias. By 7.3, d_alias had left the union d_u for an unnamed one. */
static __always_inline struct dentry *pc_dentry_of_dir(struct inode *dir)
{
	struct hlist_node *alias = BPF_CORE_READ(dir, i_dentry.first);

	if (!alias)
		return NULL;
	if (bpf_core_field_exists(struct dentry___d_u, d_u))
		return (void *)pc_container_of(alias, struct dentry___d_u, d_u.d_alias);
	return pc_container_of(alias, struct dentry, d_alias);
}

/* i_ino is an unsigned long up to 6.x and a u64 in 7.3: the same on the 64-bit machines we run on.
 */
static __always_inline struct pc_inode pc_inode_of(struct inode *inode)
{
	return (struct pc_inode){
		.ino = BPF_CORE_READ(inode, i_ino),
		.dev = BPF_CORE_READ(inode, i_sb, s_dev),
		.generation = BPF_CORE_READ(inode, i_generation),
	};
}

/* Kernels before 7.3 pass the moved dentry itself with FS_RENAME. */
static __always_inline struct dentry *pc_fsnotify_moved(const void *data, __u32 type)
{
	if (bpf_core_type_exists(struct fsnotify_rename_data) &&
	    type == bpf_core_enum_value(enum fsnotify_data_type, FSNOTIFY_EVENT_RENAME))
		return BPF_CORE_READ((struct fsnotify_rename_data *)data, moved);
	return (struct dentry *)data;
}

/* fsnotify reports a change of mtime alone just as it reports a truncation. */
static __always_inline bool pc_in_utimensat(void)
{
	void *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());

	if (bpf_core_field_exists(struct pt_regs___x86, orig_ax))
		return BPF_CORE_READ((struct pt_regs___x86 *)regs, orig_ax) == 280;
	if (bpf_core_field_exists(struct pt_regs___arm64, syscallno))
		return BPF_CORE_READ((struct pt_regs___arm64 *)regs, syscallno) == 88;
	return false;
}

/* A packet program's context is the kernel's sk_buff; bpf_cast_to_kern_ctx came only with 6.2. */
static __always_inline struct skb_shared_info *pc_skb_shinfo(struct __sk_buff *ctx)
{
	struct sk_buff *skb = (void *)ctx;

	return (void *)(BPF_CORE_READ(skb, head) + BPF_CORE_READ(skb, end));
}

/* Whether the payload is in pages that the sender can still change: sendfile, splice, MSG_ZEROCOPY.
 */
static __always_inline bool pc_segment_is_zero_copy(struct __sk_buff *ctx)
{
	struct skb_shared_info *info = pc_skb_shinfo(ctx);

	return BPF_CORE_READ(info, flags) & SKBFL_SHARED_FRAG;
}

/* Surer than the flag, which each splice path has to set: a small copied datagram has no pages. */
static __always_inline bool pc_small_datagram_is_zero_copy(struct __sk_buff *ctx)
{
	struct skb_shared_info *info = pc_skb_shinfo(ctx);

	return BPF_CORE_READ(info, nr_frags);
}

/* cgroup.ancestors holds pointers since 6.1. */
static __always_inline __u64 pc_cgroup_ancestor_id(struct cgroup *cgroup, __u32 level)
{
	struct cgroup **ancestors =
		(void *)((char *)cgroup + bpf_core_field_offset(struct cgroup, ancestors));
	struct cgroup *ancestor = NULL;

	bpf_probe_read_kernel(&ancestor, sizeof(void *), ancestors + level);
	return BPF_CORE_READ(ancestor, kn, id);
}
