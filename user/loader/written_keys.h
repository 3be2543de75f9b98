/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The keys that this process has written. To find them in a map takes a walk over all its buckets.
 */
#pragma once

#include "base/memory.h"

struct pc_written_key {
	const char *map;
	void *key;
	size_t key_size;
};

struct pc_written_keys {
	PC_VEC(struct pc_written_key) list;
	bool are_partial;
};

/* @fd is open on @map, whose name has to last. With no @written, this does nothing. */
void pc_written_keys_add(struct pc_written_keys *written, const char *map, int fd, const void *keys,
			 size_t count);
void pc_written_keys_free(struct pc_written_keys *written);
