/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Finding who wrote what a session has read on a network filesystem. A read there cannot wait for a
 * database, so its event has no writer. Once that event and the writer's have both reached the
 * fleet, the kernel judges the writer as it would have at the read, and its event is marked `late`.
 */
#pragma once

#include "uplink/uplink.h"

#define PC_LATE_ROUNDS 9

/* The node's events in the fleet, by their count. */
struct pc_late_range {
	int64_t after, last;
	int64_t due; /* 0 if it is empty */
};

struct pc_late_writers {
	struct pc_uplink *link;
	/* Each comes twice as long after the one before. */
	struct pc_late_range rounds[PC_LATE_ROUNDS];
	int64_t sent;
	json_t *judged;
};

/* Tells of a batch that has been sent after so many events. */
void pc_late_writers_note(struct pc_late_writers *late, int64_t before, int64_t count,
			  bool has_unknown_reads);

/* Has it look at all reads of live sessions again, as after this node or another has been away. */
void pc_late_writers_begin_anew(struct pc_late_writers *late);

int pc_late_writers_step(struct pc_late_writers *late);
