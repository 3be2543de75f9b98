/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The instance's maps, by name. */
#pragma once

#include "kernel/instance.h"
#include "pc/tables.h"

/* -ENOENT if there is no such key. */
int pc_map_get(const struct pc_instance *instance, const char *map, const void *key, void *value);
int pc_map_put(const struct pc_instance *instance, const char *map, const void *key,
	       const void *value);

/* @keys and @values are arrays of @count. */
int pc_map_put_many(const struct pc_instance *instance, const char *map, const void *keys,
		    const void *values, size_t count);

/* Finds a session by its id. */
int pc_map_find_session(const struct pc_instance *instance, uint64_t id,
			struct pc_session *session);

/* Deletes everything that belongs to a session. */
int pc_map_purge(const struct pc_instance *instance, uint64_t id);

/* How the kernel knows the file that @fd is open on. */
int pc_map_identify(const struct pc_instance *instance, int fd, struct pc_inode *inode);
