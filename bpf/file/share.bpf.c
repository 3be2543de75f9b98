// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "file/share.h"

#define SHARE_OF_HOLDS 4096
#define SHARE_OF_REPORTED 32768
#define SHARE_OF_EARLIER 128

__noinline bool pc_share_take(__u64 session, enum pc_file_table table)
{
	__s64 share = table == PC_TABLE_HOLDS	 ? SHARE_OF_HOLDS :
		      table == PC_TABLE_REPORTED ? SHARE_OF_REPORTED :
						   SHARE_OF_EARLIER;
	struct pc_id_key key = { session, table };
	struct pc_quota *quota = bpf_map_lookup_elem(&shares, &key);

	if (!quota) {
		bpf_map_update_elem(&shares, &key, &(struct pc_quota){ 0 }, BPF_NOEXIST);
		quota = bpf_map_lookup_elem(&shares, &key);
	}
	if (!quota || (__s64)quota->added >= share)
		return false;
	__sync_fetch_and_add(&quota->added, 1);
	return true;
}

/* An earlier version's programs may have added the entry, and not counted it. */
__noinline pc_void pc_share_return(__u64 session, enum pc_file_table table)
{
	struct pc_id_key key = { session, table };
	struct pc_quota *quota = bpf_map_lookup_elem(&shares, &key);

	if (quota && (__s64)__sync_fetch_and_sub(&quota->added, 1) <= 0)
		__sync_fetch_and_add(&quota->added, 1);
	return 0;
}
