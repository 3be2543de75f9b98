/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The core that both file back ends report to. */
#pragma once

#include "session.h"

/* Reports @op on @place, if that is in a volume. */
int pc_file_report(const struct pc_session *session, __u32 op, const struct pc_place *place);

/* @to is the moved dentry, in its new place. */
int pc_file_report_rename(const struct pc_session *session, const struct pc_place *from,
			  const struct pc_place *to);

/* Reports the first write through an open file. The mark is the address of its f_path. */
int pc_file_report_first_write(const struct pc_session *session, const struct pc_mark_key *file);

static __always_inline struct pc_session *pc_file_session(enum pc_file_backend backend)
{
	struct pc_session *session = pc_session_current();

	return session && session->file_backend == backend ? session : NULL;
}

static __always_inline void pc_file_report_dentry(const struct pc_session *session, __u32 op,
						  const struct dentry *dentry)
{
	struct pc_place place = { .dentry = (__u64)dentry };

	pc_file_report(session, op, &place);
}

static __always_inline void pc_file_report_write(const struct pc_session *session,
						 const void *f_path)
{
	struct pc_mark_key key = { session->id, (__u64)f_path };

	pc_file_report_first_write(session, &key);
}

/* A new open file may have the address of an old one. */
static __always_inline void pc_file_opened(const struct pc_session *session, const void *f_path)
{
	struct pc_mark_key key = { session->id, (__u64)f_path };

	bpf_map_delete_elem(&written, &key);
}

static __always_inline __u32 pc_file_type(const struct dentry *dentry)
{
	return BPF_CORE_READ(dentry, d_inode, i_mode) & S_IFMT;
}
