/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The tables that a session's own traffic fills. They evict nothing. A session that has added a
 * share's worth of entries to one gives up those of its own that it had not renewed since the share
 * before, so it keeps at least its newest share, and at most about three.
 */
#pragma once

#include "core/session.h"

enum pc_shared_table {
	PC_SHARED_GRANTS,
	PC_SHARED_ALIASES,
	PC_SHARED_CALLERS,
};

/* Call after adding @count new entries. */
int pc_share_spend(const struct pc_session *session, __u32 table, __u32 count);

/* Notes that @key has been heard from now. Unless @may_add, only if it is known. */
int pc_share_hear(const struct pc_session *session, const struct pc_caller_key *key, __u32 may_add);
