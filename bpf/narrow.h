/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a taint does to sockets that were open before it. */
#pragma once

#include "session.h"

static __always_inline bool pc_socket_is_stale(const struct pc_session *session,
					       const struct pc_socket *sock)
{
	return pc_is_tainted(session) && sock->taint != session->taint;
}

/*
 * Judges the socket's peer again, in work->decision. The grant that led to it plays no part. The
 * reason PC_REASON_LOOPBACK_OWN is provisional, as it is from pc_judge_destination.
 */
int pc_narrow_socket(struct pc_work *work, const struct pc_socket *sock, __u32 proto);
