/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The memory that one run of a program works in. */
#pragma once

#include "core/compat.h"
#include "file/state.h"
#include "net/state.h"
#include "parse/literal.h"
#include "pc/rank.h"

struct pc_path {
	__u64 dentry, mount, stop;
	__u32 start; /* the path is built backwards, and ends at PC_PART_MAX */
	__u32 room;
	bool done;
	char text[2 * PC_PART_MAX];
};

/*
 * Room for one run of a program; the stack has only 512 bytes. A per-CPU buffer would not do: a
 * softirq, or preemption, can start a second run on the same CPU, and so change a name between its
 * reading and its verdict. Each run claims one of these from a pool instead.
 */
struct pc_work {
	__u64 busy;
	__u64 index;
	struct pc_session session;

	struct pc_decision decision;
	struct pc_name name; /* what the decision was about */
	struct pc_found found;
	struct pc_leads leads;
	__u64 newest;
	struct pc_match match;
	struct pc_grant grant;
	struct pc_name_key alias;
	struct pc_queuing queuing;
	struct pc_learning new_grants, new_aliases;
	struct pc_literal literal;

	struct pc_packet packet;
	__u32 scan_at, scan_end; /* offsets in the packet */
	enum pc_scan scan_outcome;
	bool scan_saw_name;
	__u32 effort, earlier_effort; /* the second is for answers before this one in a segment */

	struct pc_task_info task;
	__u64 task_started;
	struct pc_file_work file;
	union {
		struct pc_path path;
		struct pc_dns_work dns;
		struct pc_relabel request;
		struct pc_steered steered;
	};
	struct pc_url_work url;

	/*
	 * Last, as a field beyond an instruction's 16-bit offset costs more stack than 6.1 has to
	 * spare.
	 */
	__u32 parts_len;
	struct pc_event event;
	char parts[3 * PC_PART_MAX];
};
