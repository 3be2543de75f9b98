/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The maps of the file programs. They are made only with a file back end. */
#pragma once

#include "core/maps.h"

/* Policy, written by user space. */
PC_HASH(file_systems, 1 << 14, struct pc_id_key, struct pc_traced_fs);
PC_HASH(file_roots, 1 << 16, struct pc_inode_key, __u32);
PC_HASH(file_volumes, 1 << 14, struct pc_id_key, struct pc_volume);
PC_HASH(file_sharing, 1 << 14, struct pc_id_key, struct pc_sharing);
PC_HASH(file_marks, 1 << 16, struct pc_id_key, __u32); /* trusted groups, and homes */
PC_HASH(file_ignores, 1 << 14, struct pc_id_key, struct pc_glob);
PC_HASH(file_secrets, 1 << 15, struct pc_inode_key, struct pc_secret);

/* The instance's own. The loader sizes the table and its journal. No label is ever evicted. */
PC_HASH(labels, 1, struct pc_label_key, struct pc_label);
PC_HASH(label_distrusted, 1 << 16, __u64, __u32);
PC_HASH(label_matches, 1 << 17, __u64, __u32); /* by PC_TRUST_MATCH */
PC_HASH(label_systems, 1 << 12, __u32, struct pc_filesystem);

/* Worked out from the labels, and not stored. An object that finds no room is only slower. */
PC_HASH(label_crowds, 1 << 15, struct pc_object, struct pc_crowd);
/* Changes when a session is distrusted or the programs are replaced, which voids them all. */
PC_MAP(label_crowd_age, BPF_MAP_TYPE_ARRAY, 1, 0, __u32, __u64);
PC_MAP(label_no_crowd, BPF_MAP_TYPE_ARRAY, 1, 0, __u32, struct pc_crowd); /* never written */

/* The keys of labels that have changed, for the store, and a count of those that did not fit. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} label_journal SEC(".maps") __weak;
PC_MAP(label_misses, BPF_MAP_TYPE_ARRAY, 1, 0, __u32, __u64);

/* Open files, by the address of their f_path. A lost verdict is only worked out again. */
#define PC_QUOTA_OF_HOLDS 4096
PC_HASH(file_holds, 1 << 18, struct pc_id_key, struct pc_hold);
PC_LRU(file_verdicts, 1 << 14, struct pc_id_key, __u64);

/* What each session has been reported to consume. Beyond its quota, events repeat. */
#define PC_QUOTA_OF_REPORTED 32768
PC_HASH(file_reported, 1 << 20, struct pc_id_key, __u32);
