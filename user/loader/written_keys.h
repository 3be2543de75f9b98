/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The keys that this process has written. To find them in a map takes a walk over all its buckets.
 */
#pragma once

#include "base/memory.h"

struct pc_receipt {
	const char *map;
	void *key;
	size_t key_size;
};

struct pc_receipts {
	PC_VEC(struct pc_receipt) list;
	bool are_partial;
};

/* @fd is open on @map, whose name has to last. With no @receipts, this does nothing. */
void pc_receipts_add(struct pc_receipts *receipts, const char *map, int fd, const void *keys,
		     size_t count);
void pc_receipts_free(struct pc_receipts *receipts);
