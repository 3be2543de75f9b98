/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The maps. Each is weak, so that the linker makes one of it for all files. */
#pragma once

#include "core/workspace.h"

#define PC_MAP(name, map_type, entries, flags, key_type, value_type) \
	struct {                                                     \
		__uint(type, map_type);                              \
		__uint(max_entries, entries);                        \
		__uint(map_flags, flags);                            \
		__type(key, key_type);                               \
		__type(value, value_type);                           \
	} name SEC(".maps") __weak

#define PC_HASH(name, entries, key_type, value_type) \
	PC_MAP(name, BPF_MAP_TYPE_HASH, entries, BPF_F_NO_PREALLOC, key_type, value_type)
#define PC_LRU(name, entries, key_type, value_type) \
	PC_MAP(name, BPF_MAP_TYPE_LRU_HASH, entries, 0, key_type, value_type)

/* A map that an earlier version pinned keeps the size that it had. */
#define PC_ENTRIES(map) (((struct bpf_map *)&(map))->max_entries)

#define PC_SESSIONS_MAX 4096

/* Sessions. An attachment's storage holds the id of its session's cgroup. */
PC_MAP(attachments, BPF_MAP_TYPE_CGROUP_STORAGE, 0, 0, __u64, __u64);
PC_HASH(sessions, PC_SESSIONS_MAX, __u64, struct pc_session);
PC_HASH(tallies, PC_SESSIONS_MAX, __u64, struct pc_counters);
PC_HASH(triggers, PC_TRIGGER_KINDS *PC_SESSIONS_MAX, struct pc_id_key, struct pc_trigger);
PC_HASH(job_owners, PC_SESSIONS_MAX, __u64, struct pc_job_owner);
PC_HASH(locked_down, 16, __u64, __u32);					/* by session id */
PC_MAP(locked_state, BPF_MAP_TYPE_ARRAY, 1, 0, __u32, struct pc_inode); /* the state directory */
PC_HASH(members, 1 << 16, struct pc_member_key, __u64);
PC_HASH(member_names, 1 << 14, struct pc_name_key, __u64);

/* Policy, written by user space. */
PC_HASH(rules, 1 << 19, struct pc_rule_key, struct pc_rule);
PC_HASH(nodes, 1 << 20, struct pc_node_key, struct pc_node);
PC_MAP(prefixes, BPF_MAP_TYPE_LPM_TRIE, 1 << 19, BPF_F_NO_PREALLOC, struct pc_prefix_key, __u32);
PC_HASH(hosts, 1 << 16, struct pc_host_key, __u32);
PC_HASH(static_grants, 1 << 15, struct pc_grant_key, struct pc_grant);
PC_HASH(open_sockets, 1 << 14, struct pc_inode_key, __u32);

/* What the kernel learns. A lost entry counts as never learned. */
PC_HASH(questions, 1 << 15, struct pc_question_key, struct pc_question);
PC_HASH(question_queue, 1 << 18, struct pc_id_key, struct pc_queued_question);
PC_HASH(gathered, 1 << 12, struct pc_id_key, struct pc_dns_gathered);
PC_HASH(counted_names, 1 << 18, struct pc_id_key, __u32);

/* For when those are full. They have room for a few entries of every session. */
#define PC_SPARE_ENTRIES 32
PC_HASH(spare_questions, PC_SPARE_ENTRIES *PC_SESSIONS_MAX, struct pc_question_key,
	struct pc_question);
PC_HASH(spare_names, PC_SPARE_ENTRIES *PC_SESSIONS_MAX, struct pc_id_key, __u32);

/* Each session has a quota in these; see net/eviction.h. An alias is a name that another led to. */
PC_HASH(grants, 1 << 19, struct pc_grant_key, struct pc_grant);
PC_HASH(aliases, 1 << 17, struct pc_name_key, struct pc_grant);
PC_HASH(callers, 1 << 17, struct pc_caller_key, __u64);
PC_HASH(grant_queue, 1 << 19, struct pc_id_key, struct pc_queued_grant);
PC_HASH(alias_queue, 1 << 17, struct pc_id_key, struct pc_queued_alias);
PC_HASH(caller_queue, 1 << 17, struct pc_id_key, struct pc_queued_caller);

/* Each session's quota in each of those tables. The map keeps its released name. */
PC_HASH(shares, PC_QUOTA_TABLES *PC_SESSIONS_MAX, struct pc_id_key, struct pc_quota);

/* The sums of `shares`. User space works them out anew whenever a session ends. */
PC_MAP(table_totals, BPF_MAP_TYPE_ARRAY, PC_QUOTA_TABLES, 0, __u32, __s64);

/* TCP sockets that may hold denied data, by cookie. `detach` has to end them. */
PC_HASH(refusals, 1 << 16, struct pc_id_key, __u32);

/* Gateways, and the connections that they have yet to accept. */
PC_HASH(gateways, 2 * PC_SESSIONS_MAX, struct pc_gateway_key, struct pc_gateway);
PC_HASH(gateway_ports, 2 * PC_SESSIONS_MAX, struct pc_gateway_port, __u64);
PC_HASH(steered, 1 << 14, struct pc_steered_key, struct pc_steered);

/* Sessions that nest have different copies of these two; see user/cgroup/nesting.h. */
PC_MAP(sockets, BPF_MAP_TYPE_SK_STORAGE, 0, BPF_F_NO_PREALLOC | BPF_F_CLONE, int, struct pc_socket);
PC_MAP(dns_streams, BPF_MAP_TYPE_SK_STORAGE, 0, BPF_F_NO_PREALLOC, int, struct pc_dns_stream);

/* The loader sizes this one by the number of CPUs. */
PC_MAP(workspaces, BPF_MAP_TYPE_ARRAY, 1, 0, __u32, struct pc_work);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 32 << 20);
} events SEC(".maps") __weak;

PC_MAP(events_progress, BPF_MAP_TYPE_ARRAY, 1, BPF_F_MMAPABLE, __u32, struct pc_ring_progress);
