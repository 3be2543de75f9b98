/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The file tables that a session's own calls fill. It has a share of each, and gets no entry beyond
 * that, so it cannot crowd out another. The counts are in `shares`, after those of the network.
 */
#pragma once

#include "core/session.h"

enum pc_file_table {
	PC_TABLE_HOLDS = 16,
	PC_TABLE_REPORTED,
	PC_TABLE_EARLIER,
};

/* Counts one more entry. Returns false instead if the session has had its share. */
bool pc_share_take(__u64 session, enum pc_file_table table);

pc_void pc_share_return(__u64 session, enum pc_file_table table);

/* In these, @key begins with the session's id. An entry that is there already is replaced. */
static __always_inline void pc_share_put(void *map, enum pc_file_table table, const void *key,
					 const void *value)
{
	if (bpf_map_lookup_elem(map, key))
		bpf_map_update_elem(map, key, value, BPF_EXIST);
	else if (pc_share_take(*(const __u64 *)key, table) &&
		 (int)bpf_map_update_elem(map, key, value, BPF_NOEXIST))
		pc_share_return(*(const __u64 *)key, table);
}

static __always_inline void pc_share_delete(void *map, enum pc_file_table table, const void *key)
{
	if (!(int)bpf_map_delete_elem(map, key))
		pc_share_return(*(const __u64 *)key, table);
}
