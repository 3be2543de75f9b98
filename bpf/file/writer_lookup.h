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

static __always_inline void pc_writer_take(struct pc_work *work, const struct pc_label *label)
{
	work->file.who = *label;
	if (label->writer == work->file.namer)
		work->file.namer = 0;
	if (label->writer != work->session.id)
		pc_writer_report(work, pc_writer_judge(work));
}

/* Whether the operation takes anything that the slot's writer wrote. */
static __always_inline bool pc_writer_counts(const struct pc_file_work *file,
					     const struct pc_label *label)
{
	if (file->op == PC_CONSUME_GETXATTR)
		return label->flags & (PC_LABEL_XATTR | PC_LABEL_TREE);
	return label->count || (label->flags & (PC_LABEL_CONTENT | PC_LABEL_TREE));
}

static __always_inline void pc_writer_take_slot(struct pc_work *work, const struct pc_label *label)
{
	if (label && pc_writer_counts(&work->file, label))
		pc_writer_take(work, label);
}

/* Takes all of an object's writers by way of its summary. Returns false if that cannot be done. */
bool pc_writer_take_crowd(struct pc_work *work);

/* @op is a pc_consume_op. */
int pc_writer_check(const struct pc_session *session, __u32 op, const struct pc_place *place);

/*
 * work->file.place gets the name @to, at the root @new_root, by the pc_file_op @op. A link consumes
 * it, and so does a rename that takes it out of its volume or away from the secrets.
 */
int pc_writer_check_move(struct pc_work *work, __u32 op, const struct pc_place *to, __u32 new_root);

/* A quick look at whether @inode is a directory that another session may have made names in. */
bool pc_writer_may_have_named(const struct pc_session *session, __u64 inode);
