/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Giving each kind of session the mounts that its volumes need. Its row keeps their plan. */
#pragma once

#include "session/session.h"

/*
 * Before a session begins. A command makes its own when it confines itself, and a pod's containers
 * get theirs as they are started. A kind that cannot have them fails.
 */
int pc_session_mount_volumes(struct pc_live_session *session);

/* For a container that joins the session of @row. */
int pc_session_mount_volumes_of_member(const struct pc_session_row *row,
				       const struct pc_mount_view *container);

/* Fails if the policy that @session is about to be given needs other mounts than it has. */
int pc_session_check_same_mounts(const struct pc_live_session *session);
