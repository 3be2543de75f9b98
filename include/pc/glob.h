/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A list of path patterns as one bit-parallel automaton, which the kernel can run in a fixed number
 * of steps a byte. A bit stands for a place in a pattern, and no pattern spans two words.
 */
#pragma once

#include "pc/net.h"

#define PC_GLOB_WORDS 8

struct pc_glob_state {
	__u64 at[PC_GLOB_WORDS];
	bool covered; /* a directory on the way has matched, and so all below it does */
};

struct pc_glob {
	struct pc_glob_state start;
	__u64 star[PC_GLOB_WORDS]; /* places that stay over any byte but a slash */
	__u64 deep[PC_GLOB_WORDS]; /* and over a slash too */
	__u64 end[PC_GLOB_WORDS];
	__u64 take[256][PC_GLOB_WORDS]; /* places that move on with this byte */
};

/* Stars may match nothing, and at most two follow each other. */
static __always_inline __u64 pc_glob_enter(const struct pc_glob *glob, int word, __u64 places)
{
	__u64 optional = glob->star[word] | glob->deep[word];

	places |= (places & optional) << 1;
	return places | (places & optional) << 1;
}

static __always_inline bool pc_glob_matched(const struct pc_glob *glob,
					    const struct pc_glob_state *state)
{
	__u64 ended = state->covered;

	for (int i = 0; i < PC_GLOB_WORDS; i++)
		ended |= state->at[i] & glob->end[i];
	return ended;
}

static __always_inline void pc_glob_feed(const struct pc_glob *glob, struct pc_glob_state *state,
					 __u8 byte)
{
	__u64 in_name = byte == '/' ? 0 : ~0ULL;

	if (!in_name)
		state->covered = pc_glob_matched(glob, state);
	for (int i = 0; i < PC_GLOB_WORDS; i++)
		state->at[i] = pc_glob_enter(glob, i, (state->at[i] & glob->take[byte][i]) << 1) |
			       (state->at[i] & (glob->deep[i] | (glob->star[i] & in_name)));
}
