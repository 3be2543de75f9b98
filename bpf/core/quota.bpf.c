// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/quota.h"

#define PARTS_OF_ROOM 16

static __always_inline struct pc_quota *open_quota(__u64 session, enum pc_quota_table table)
{
	struct pc_id_key key = { session, table };
	struct pc_quota *quota = bpf_map_lookup_elem(&shares, &key);

	if (quota)
		return quota;
	bpf_map_update_elem(&shares, &key, &(struct pc_quota){ 0 }, BPF_NOEXIST);
	return bpf_map_lookup_elem(&shares, &key);
}

__noinline pc_void pc_quota_open(__u64 session, enum pc_quota_table table)
{
	open_quota(session, table);
	return 0;
}

static __always_inline __s64 *total_of(__u32 table)
{
	return bpf_map_lookup_elem(&table_totals, &table);
}

/* A quarter of the table is set aside in equal parts. Of the rest, one part of what is free. */
__noinline __u32 pc_quota_now(enum pc_quota_table table, __u32 size, __u32 most)
{
	const __s64 *total = total_of(table);
	__u32 set_aside = size / 4;
	__s64 room = size - set_aside - (total ? *total : 0);

	return pc_min(most, (set_aside + PC_SESSIONS_MAX - 1) / PC_SESSIONS_MAX +
				    (room > 0 ? (__u64)room / PARTS_OF_ROOM : 0));
}

/* Some callers are at the eighth and last frame that the verifier allows. */
static __always_inline pc_void add_to_total(enum pc_quota_table table, int change)
{
	__s64 *total = total_of(table);

	if (total && change)
		__sync_fetch_and_add(total, change);
	return 0;
}

__noinline pc_void pc_quota_add_to_total(enum pc_quota_table table, int change)
{
	return add_to_total(table, change);
}

__noinline bool pc_quota_take(__u64 session, enum pc_quota_table table, __u32 limit)
{
	struct pc_quota *quota = open_quota(session, table);

	if (!quota)
		return false;
	if ((__s64)__sync_fetch_and_add(&quota->added, 1) >= limit) {
		__sync_fetch_and_add(&quota->added, -1);
		return false;
	}
	add_to_total(table, 1);
	return true;
}

/* An earlier version's programs may have added the entry, and not counted it. */
__noinline pc_void pc_quota_give_back(__u64 session, enum pc_quota_table table)
{
	struct pc_quota *quota =
		bpf_map_lookup_elem(&shares, &(struct pc_id_key){ session, table });

	if (!quota)
		return 0;
	if ((__s64)__sync_fetch_and_sub(&quota->added, 1) > 0)
		return add_to_total(table, -1);
	__sync_fetch_and_add(&quota->added, 1);
	return 0;
}
