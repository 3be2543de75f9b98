/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One packet may keep a program for about a millisecond, whatever it holds. work->effort adds up
 * what its parts cost, in nanoseconds as tests/bench/packets.py measures them. It is not read from
 * a clock, so that a packet has the same outcome on any machine and under any load.
 */
#pragma once

#include "core/workspace.h"

#define PC_EFFORT_MAX 1000000

enum pc_effort {
	PC_EFFORT_BYTE = 16, /* of a DNS message */
	PC_EFFORT_STREAM_BYTE = 40,
	PC_EFFORT_LOOKUP = 40,
	PC_EFFORT_ENTRY = 1550,	   /* a new one, and its place in a queue */
	PC_EFFORT_EVICTION = 3000, /* which a new entry brings about past the quota */
	PC_EFFORT_VERDICT = 6000,  /* and its event */
};

static __always_inline bool pc_effort_is_spent(const struct pc_work *work)
{
	return work->effort >= PC_EFFORT_MAX;
}

/* A name is read, copied and hashed several times on its way to a verdict. */
static __always_inline void pc_effort_add_verdict(struct pc_work *work, const struct pc_name *name)
{
	work->effort += PC_EFFORT_VERDICT + 4 * PC_EFFORT_BYTE * name->len;
}
