/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The tables that a session's own traffic fills. They evict nothing. A session that has added a
 * quota's worth of entries to one gives up those of its own that it had not renewed since the quota
 * before, so it keeps at least its newest quota, and at most about three.
 */
#pragma once

#include "core/session.h"

enum pc_quota_table {
	PC_QUOTA_GRANTS,
	PC_QUOTA_ALIASES,
	PC_QUOTA_CALLERS,
	PC_QUOTA_RETRY, /* no table; see pc_dns_expect_retry */
};

/* Call after adding @count new entries. */
pc_void pc_quota_charge(const struct pc_session *session, enum pc_quota_table table, __u32 count);

/* Notes that @key has been heard from now. Unless @may_add, only if it is known. */
pc_void pc_quota_note_caller(const struct pc_session *session, const struct pc_caller_key *key,
			     bool may_add);
