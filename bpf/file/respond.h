/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The response to a foreign read or a secret. A denial is left in work->file.error. */
#pragma once

#include "file/volume_lookup.h"

/* Whether this @version of the file has not been reported for the session yet. */
bool pc_respond_is_unreported(struct pc_work *work, __u64 version);

/* Responds, and submits the event that has been begun. */
pc_void pc_respond(struct pc_work *work, enum pc_response response, bool audit);

/* Responds to what has been reported before. */
bool pc_respond_again(struct pc_work *work, enum pc_response response, bool audit);

/* Returns whether the session's taint was lower than @level. */
static __always_inline bool pc_taint_raise_session(__u64 id, __u32 level)
{
	struct pc_session *session = pc_session_of(id);

	for (int i = 0; session && i < PC_TAINT_CUT; i++) {
		__u32 before = session->taint;

		if (before >= level)
			break;
		if (__sync_val_compare_and_swap(&session->taint, before, level) == before)
			return true;
	}
	return false;
}

/* The same, and for the workspace's copy of the session too. */
static __always_inline bool pc_taint_raise(struct pc_work *work, __u32 level)
{
	work->session.taint = work->session.taint > level ? work->session.taint : level;
	return pc_taint_raise_session(work->session.id, level);
}
