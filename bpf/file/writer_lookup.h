/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Taking what others wrote, or a secret. These return 0 or -errno. */
#pragma once

#include "file/volume_lookup.h"

/* Added to an operation that a hook sees too late to make it miss. */
#define PC_CONSUME_DONE (1 << 8)

/* Why the session trusts work->file.who, or does not. */
enum pc_reason pc_writer_judge(const struct pc_work *work);

static __always_inline bool pc_reason_is_foreign(enum pc_reason reason)
{
	return reason != PC_REASON_IGNORED && reason != PC_REASON_OWN_GROUP &&
	       reason != PC_REASON_TRUSTED && reason != PC_REASON_UNKNOWN_TRUSTED;
}

/* Reports work->file.who, once for each version, and responds if it is foreign. */
pc_void pc_writer_report(struct pc_work *work, enum pc_reason reason);

/* @op is a pc_consume_op. */
int pc_writer_check(const struct pc_session *session, __u32 op, const struct pc_place *place);

/*
 * work->file.place gets the name @to, at the root @new_root, by the pc_file_op @op. A link consumes
 * it, and so does a rename that takes it out of its volume or away from the secrets.
 */
int pc_writer_check_move(struct pc_work *work, __u32 op, const struct pc_place *to, __u32 new_root);

/* A quick look at whether @inode is a directory that another session may have made names in. */
bool pc_writer_may_have_named(const struct pc_session *session, __u64 inode);
