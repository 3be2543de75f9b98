/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Changes to files: the core that both back ends call. */
#pragma once

#include "file/inode.h"

/* Added to an operation. */
enum pc_change_flag {
	PC_CHANGE_OP = 0xff,
	PC_CHANGE_VALUE = 1 << 8, /* `attr`: an extended attribute has been given a value */
	PC_CHANGE_TIMES = 1 << 9, /* `attr`: the times may have been set */
};

/* A name that comes or goes is given as an entry in its directory. */
static __always_inline bool pc_op_is_on_name(__u32 op)
{
	return op != PC_OP_WRITE && op != PC_OP_TRUNCATE && op != PC_OP_ATTR;
}

/* Before a change, where the back end has such a hook. Returns 0 or -errno. */
int pc_file_permit(const struct pc_session *session, __u32 op, const struct pc_place *place);

/* Before @place gets a name at @to, by a link or a rename. Returns 0 or -errno. */
int pc_file_permit_move(const struct pc_session *session, __u32 op, const struct pc_place *place,
			const struct pc_place *to);

/* After a change. */
pc_void pc_file_changed(const struct pc_session *session, __u32 change,
			const struct pc_place *place);

/* Both are entries, and have the inode that moved. */
pc_void pc_file_renamed(const struct pc_session *session, const struct pc_place *from,
			const struct pc_place *to);

/*
 * After a file has gained or lost a link. With @source, its dentry, it is labelled if it was not.
 */
pc_void pc_file_relinked(const struct pc_session *session, __u64 inode, __u64 source);

/* When a file with no links is let go. Until then, those who have it open can read it. */
pc_void pc_file_gone(const struct pc_session *session, __u64 inode);

/* Submits the `file` event that has been begun. Returns -errno if the change is to be denied. */
int pc_file_submit(struct pc_work *work, bool can_deny);

static __always_inline struct pc_session *pc_file_session(enum pc_file_backend backend)
{
	__u64 cgroup = pc_session_tracing_files();
	struct pc_session *session = cgroup ? bpf_map_lookup_elem(&sessions, &cgroup) : NULL;

	return session && session->file_backend == backend ? session : NULL;
}

/* A session that is cut off writes to no volume. */
static __always_inline bool pc_file_write_is_denied(const struct pc_work *work)
{
	return work->file.lookup.root &&
	       (work->session.taint == PC_TAINT_CUT ||
		(work->file.volume.write_denied && !work->file.volume.audit));
}
