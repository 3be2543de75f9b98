/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* How much each session has in the tables that its own calls and traffic fill. */
#pragma once

#include "pc/net.h"

/* With a session's id, a key in `shares`. By itself, a key in `table_totals`. */
enum pc_quota_table {
	PC_QUOTA_GRANTS, /* these three are counts that older programs keep */
	PC_QUOTA_ALIASES,
	PC_QUOTA_CALLERS,
	PC_QUOTA_RETRY, /* no table; see pc_dns_expect_retry */
	PC_QUEUE_GRANTS,
	PC_QUEUE_ALIASES,
	PC_QUEUE_CALLERS,
	PC_QUEUE_QUESTIONS,
	PC_QUOTA_GATHERED,
	PC_QUOTA_SPARE_NAMES,
	PC_QUOTA_HOLDS,
	PC_QUOTA_REPORTED,
	PC_QUOTA_EARLIER,
	PC_QUOTA_STEERED,
};

#define PC_QUOTA_TABLES 16

/* A session's use of one table. Of a queue, the places from `room` to `added` are taken. */
struct pc_quota {
	__u64 added;
	__u64 since;
	__s64 room;
};
