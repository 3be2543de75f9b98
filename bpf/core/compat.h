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
#define SIGKILL 9
#define MAX_ERRNO 4095
#define NSEC_PER_SEC 1000000000ULL
#define USER_HZ 100

#define MAY_WRITE 0x2
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_EXEC 0x20
#define FMODE_CREATED 0x100000
#define FMODE_NOACCOUNT 0x20000000
#define O_TRUNC 01000
#define I_CTIME_QUERIED 0x80000000
#define RWSEM_WRITER_LOCKED 1
#define RWSEM_OWNER_FLAGS 7UL
#define ATTR_SIZE 0x8
#define FSNOTIFY_OBJ_TYPE_INODE 0
#define SKBFL_SHARED_FRAG 0x2

#define S_IFMT 0170000
#define S_IFDIR 0040000
#define S_IFREG 0100000
#define S_IFLNK 0120000

#define pc_container_of(ptr, type, field) \
	((type *)((char *)(ptr)-bpf_core_field_offset(type, field)))

/*
 * bpftool 7.1 cannot link two objects that call the same kfunc, so just one file may define this.
 */
#ifdef PC_DIRECT_LOADS
extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

/*
 * Since 6.2 a cast gives a load that cannot fault, at a fraction of the helper's cost. It is to a
 * type that begins with a number, so that a pointer too comes back as one.
 */
static __always_inline __u64 pc_peek(const void *address, const __u32 size)
{
	__u64 value = 0;
	const void *at;

	if (!bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast)) {
		bpf_probe_read_kernel(&value, size, address);
		return value;
	}
	at = bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct timespec64));
	return size == 8 ? *(const __u64 *)at : size == 4 ? *(const __u32 *)at : *(const __u16 *)at;
}

#define PC_READ(pointer, field) \
	((typeof((pointer)->field))pc_peek(&(pointer)->field, sizeof(typeof((pointer)->field))))
#else
#define PC_READ BPF_CORE_READ
#endif

/* A global function takes no kernel pointer, and older verifiers see through a cast. */
static __always_inline __u64 pc_address(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

/* By 7.3, d_alias had left the union d_u for an unnamed one. */
static __always_inline struct dentry *pc_dentry_of_alias(struct hlist_node *alias)
{
	if (bpf_core_field_exists(struct dentry___d_u, d_u))
		return (void *)pc_container_of(alias, struct dentry___d_u, d_u.d_alias);
	return pc_container_of(alias, struct dentry, d_alias);
}

/* A directory has only one. */
static __always_inline struct dentry *pc_first_dentry(struct inode *inode)
{
	struct hlist_node *alias = BPF_CORE_READ(inode, i_dentry.first);

	return alias ? pc_dentry_of_alias(alias) : NULL;
}

/*
 * i_ino is an unsigned long up to 6.x and a u64 in 7.3: the same on the 64-bit machines we run on.
 */
static __always_inline struct pc_inode pc_inode_of(struct inode *inode)
{
	struct super_block *filesystem = PC_READ(inode, i_sb);

	return (struct pc_inode){
		.ino = PC_READ(inode, i_ino),
		.dev = PC_READ(filesystem, s_dev),
		.generation = PC_READ(inode, i_generation),
	};
}

/* The same, with a btrfs subvolume's id folded into the generation. */
static __always_inline struct pc_inode pc_inode_in(struct inode *inode,
						   const struct pc_traced_fs *fs)
{
	struct pc_inode identity = pc_inode_of(inode);
	__u64 word = 0;

	if (fs->kind == PC_FS_BTRFS && fs->from_inode) {
		bpf_probe_read_kernel(&word, sizeof(word), (char *)inode + fs->from_inode);
		bpf_probe_read_kernel(&word, sizeof(word), (char *)word + fs->from_root);
		identity.generation += word * 0x9e3779b1;
	}
	return identity;
}

/* overlayfs is often a module, but ovl_inode.__upperdentry has always followed its vfs_inode. */
static __always_inline struct inode *pc_overlay_upper(struct inode *inode)
{
	struct dentry *upper = NULL;

	bpf_probe_read_kernel(&upper, sizeof(void *),
			      (char *)inode + bpf_core_type_size(struct inode));
	return upper ? PC_READ(upper, d_inode) : NULL;
}

#define PC_TIMESPEC(type, inode, field)                                 \
	(PC_READ((struct type *)(inode), field.tv_sec) * NSEC_PER_SEC + \
	 PC_READ((struct type *)(inode), field.tv_nsec))

/* The times were renamed in 6.6 and 6.7, and split in 6.11. Since 6.13 the ctime holds a flag. */
static __always_inline __s64 pc_inode_ctime(struct inode *inode)
{
	if (bpf_core_field_exists(struct inode___6_1, i_ctime))
		return (__s64)PC_TIMESPEC(inode___6_1, inode, i_ctime);
	if (bpf_core_field_exists(struct inode___6_7, __i_ctime))
		return (__s64)PC_TIMESPEC(inode___6_7, inode, __i_ctime);
	return (__s64)(PC_READ(inode, i_ctime_sec) * NSEC_PER_SEC +
		       (PC_READ(inode, i_ctime_nsec) & ~I_CTIME_QUERIED));
}

static __always_inline __s64 pc_inode_mtime(struct inode *inode)
{
	if (bpf_core_field_exists(struct inode___6_1, i_mtime))
		return (__s64)PC_TIMESPEC(inode___6_1, inode, i_mtime);
	if (bpf_core_field_exists(struct inode___6_7, __i_mtime))
		return (__s64)PC_TIMESPEC(inode___6_7, inode, __i_mtime);
	return (__s64)(PC_READ(inode, i_mtime_sec) * NSEC_PER_SEC + PC_READ(inode, i_mtime_nsec));
}

/* With PREEMPT_RT the semaphore is another thing, and the answer is no. */
static __always_inline bool pc_inode_is_locked_by_another(struct inode *inode)
{
	return bpf_core_field_exists(inode->i_rwsem.owner) &&
	       (PC_READ(inode, i_rwsem.count.counter) & RWSEM_WRITER_LOCKED) &&
	       (PC_READ(inode, i_rwsem.owner.counter) & ~RWSEM_OWNER_FLAGS) !=
		       bpf_get_current_task();
}

/* Kernels before 7.3 pass the moved dentry itself with FS_RENAME. */
static __always_inline struct dentry *pc_fsnotify_moved(const void *data, __u32 type)
{
	if (bpf_core_type_exists(struct fsnotify_rename_data) &&
	    type == bpf_core_enum_value(enum fsnotify_data_type, FSNOTIFY_EVENT_RENAME))
		return BPF_CORE_READ((struct fsnotify_rename_data *)data, moved);
	return (struct dentry *)data;
}

/* NULL for a mark on anything else. Before 6.10, a connector pointed into its inode. */
static __always_inline struct inode *pc_marked_inode(struct fsnotify_mark *mark)
{
	struct fsnotify_mark_connector *connector = BPF_CORE_READ(mark, connector);
	void *object = BPF_CORE_READ(connector, obj);
	__u8 type = 0; /* the low byte of what was wider then */

	bpf_probe_read_kernel(&type, sizeof(type),
			      __builtin_preserve_access_index(&connector->type));
	if (!object || type != FSNOTIFY_OBJ_TYPE_INODE)
		return NULL;
	if (bpf_core_type_exists(struct fsnotify_sb_info))
		return object;
	return (void *)pc_container_of(object, struct inode___6_1, i_fsnotify_marks);
}

/* fsnotify reports a change of mtime alone just as it reports a truncation. */
static __always_inline bool pc_in_call_that_sets_times(void)
{
	void *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	struct pt_regs___arm64 *arm64 = regs;
	struct pt_regs___x86 *x86 = regs;
	unsigned long call;

	if (bpf_core_field_exists(x86->orig_ax)) {
		call = x86->orig_ax;
		/* utimensat, futimesat, utimes, utime */
		return call == 280 || call == 261 || call == 235 || call == 132;
	}
	return bpf_core_field_exists(arm64->syscallno) && arm64->syscallno == 88;
}

/* The first argument of a native read, readv or preadv2; for any other call, -1. */
static __always_inline int pc_descriptor_being_read(struct pt_regs *regs)
{
	struct pt_regs___arm64 *arm64 = (void *)regs;
	struct pt_regs___x86 *x86 = (void *)regs;
	unsigned long call;

	if (bpf_core_field_exists(x86->orig_ax)) {
		call = x86->orig_ax;
		return call == 0 || call == 19 || call == 327 ? (int)x86->di : -1;
	}
	if (!bpf_core_field_exists(arm64->syscallno))
		return -1;
	call = arm64->syscallno;
	return call == 63 || call == 65 || call == 286 ? (int)arm64->orig_x0 : -1;
}

/* A packet program's context is the kernel's sk_buff; bpf_cast_to_kern_ctx came only with 6.2. */
static __always_inline struct skb_shared_info *pc_skb_shinfo(struct __sk_buff *ctx)
{
	struct sk_buff *skb = (void *)ctx;

	return (void *)(BPF_CORE_READ(skb, head) + BPF_CORE_READ(skb, end));
}

/* Packet programs have bpf_get_netns_cookie only since 6.15. */
static __always_inline __u64 pc_skb_netns_cookie(struct __sk_buff *ctx)
{
	return BPF_CORE_READ((struct sk_buff *)ctx, sk, __sk_common.skc_net.net, net_cookie);
}

/*
 * Whether the payload is in pages that the sender can still change: sendfile, splice, MSG_ZEROCOPY.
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
