/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What becomes of a call when no workspace is free to judge it in. The claim has counted it as a
 * lost event. These do nothing on a filesystem that the session does not trace.
 */
#pragma once

#include "file/inode.h"

/*
 * Refuses it where that can be done, or else taints a session that its policy might have tainted.
 */
int pc_unjudged_read(const struct pc_session *session, const struct pc_place *place);

/* Taints such a session for a read that has happened, on any filesystem. */
pc_void pc_unjudged_taken(const struct pc_session *session);

/* Refuses it where that can be done, or else takes it as done. */
int pc_unjudged_change(const struct pc_session *session, const struct pc_place *place);

/* Opens a gap, so that what has changed is `unrecorded`. */
pc_void pc_unjudged_done(const struct pc_session *session, const struct pc_place *place);
