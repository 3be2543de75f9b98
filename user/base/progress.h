/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A line on standard error for work that turns out to take long. */
#pragma once

#include "base/memory.h"

struct pc_progress {
	const char *what;
	int64_t due;
	bool shown;
};

/* @what is borrowed, as in "reading node1.jsonl.gz". */
struct pc_progress pc_progress_begin(const char *what);

/* Cheap enough for every item. @part is how much of the whole is done, from 0 to 1, or -1. */
void pc_progress_step(struct pc_progress *progress, uint64_t events, double part);
void pc_progress_end(struct pc_progress *progress);

#define __progress __cleanup(pc_progress_end)
