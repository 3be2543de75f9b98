/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Tells a signal that was sent to our process group from one that was sent to us alone. The two
 * look the same to their receiver, so an idle process in the group keeps all signals blocked, and
 * what is pending there went to the group. The kernel signals a group's newest member first.
 *
 * That process is cat, so that whoever signals portcullis by name does not hit it too.
 */
#pragma once

#include "base/memory.h"

struct pc_witness {
	int process;	/* its directory in /proc, or -1 */
	int input;	/* it ends when this is closed, however we end */
	pid_t launcher; /* until it has been awaited */
	uint64_t seen;	/* by earlier ones, and not yet asked for */
};

/* Other work can go on between these two. Without a witness, no signal counts as the group's. */
void pc_witness_launch(struct pc_witness *witness);
void pc_witness_await(struct pc_witness *witness);
void pc_witness_stop(struct pc_witness *witness);

/* Whether the signal that we have just received went to the group. Ask once for each. */
bool pc_witness_saw(struct pc_witness *witness, unsigned int signal_number);

/* Disregards what has been sent so far. */
void pc_witness_forget(struct pc_witness *witness);
