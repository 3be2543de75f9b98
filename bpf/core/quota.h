/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A session has a quota in each table that it can fill, so that it cannot crowd out another. Quotas
 * shrink as a table fills, so that many sessions together cannot either.
 */
#pragma once

#include "core/session.h"

/* Call before the first use of a table's queue. */
pc_void pc_quota_open(__u64 session, enum pc_quota_table table);

/* What a session may have now in a table of @size entries. With room to spare, that is @most. */
__u32 pc_quota_now(enum pc_quota_table table, __u32 size, __u32 most);

/* Changes what all sessions together have in a table. */
pc_void pc_quota_add_to_total(enum pc_quota_table table, int change);

/* For tables with no queue: takes one of @limit places if any is free, and gives one back. */
bool pc_quota_take(__u64 session, enum pc_quota_table table, __u32 limit);
pc_void pc_quota_give_back(__u64 session, enum pc_quota_table table);

/* In these, @key begins with the session's id. An entry that is there already is replaced. */
static __always_inline void pc_quota_put(void *map, enum pc_quota_table table, __u32 limit,
					 const void *key, const void *value)
{
	if (bpf_map_lookup_elem(map, key))
		bpf_map_update_elem(map, key, value, BPF_EXIST);
	else if (pc_quota_take(*(const __u64 *)key, table, limit) &&
		 (int)bpf_map_update_elem(map, key, value, BPF_NOEXIST))
		pc_quota_give_back(*(const __u64 *)key, table);
}

static __always_inline void pc_quota_delete(void *map, enum pc_quota_table table, const void *key)
{
	if (!(int)bpf_map_delete_elem(map, key))
		pc_quota_give_back(*(const __u64 *)key, table);
}
