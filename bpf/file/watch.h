/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * inotify and fanotify tell a watcher the names in a directory. So to read their events is to list
 * each watched directory in which a session has made names. This is inlined to save a stack frame.
 */
#pragma once

#include "file/unjudged.h"
#include "file/writer_lookup.h"

#define PC_WATCHES_MAX (1 << 20)
#define PC_WATCHES_TIME_NS 4000000 /* a session chooses how many there are, and how deep */

struct pc_watch_walk {
	const struct pc_session *session;
	__u64 node, end;
	__u64 deadline;
};

static long pc_watch_step(__u32 i, struct pc_watch_walk *walk)
{
	struct list_head *node = (void *)walk->node;
	struct pc_place place;
	struct inode *inode;

	node = BPF_CORE_READ(node, next);
	if (!node || (__u64)node == walk->end || (__u64)node == walk->node)
		return PC_STOP;
	if (i && bpf_ktime_get_ns() > walk->deadline) {
		pc_session_count_loss(walk->session);
		pc_unjudged_taken(walk->session);
		return PC_STOP;
	}
	walk->node = (__u64)node;
	inode = pc_marked_inode(pc_container_of(node, struct fsnotify_mark, g_list));
	if (!pc_writer_may_have_named(walk->session, (__u64)inode))
		return PC_NEXT;
	place = (struct pc_place){ .dentry = (__u64)pc_first_dentry(inode), .inode = (__u64)inode };
	pc_writer_check(walk->session, PC_CONSUME_LIST | PC_CONSUME_DONE, &place);
	return PC_NEXT;
}

/* After events have been read from the struct file at @address. */
static __always_inline void pc_watch_read(const struct pc_session *session, __u64 address)
{
	struct fsnotify_group *group = BPF_CORE_READ((struct file *)address, private_data);
	__u64 list = (__u64)group + bpf_core_field_offset(struct fsnotify_group, marks_list);
	struct pc_watch_walk walk = { session, list, list,
				      bpf_ktime_get_ns() + PC_WATCHES_TIME_NS };

	bpf_loop(PC_WATCHES_MAX, pc_watch_step, &walk, 0);
}
