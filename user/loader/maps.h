/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The instance's maps, by name. */
#pragma once

#include "base/memory.h"
#include "loader/instance.h"
#include "pc/tables.h"

/* -ENOENT if there is no such key. */
int pc_map_get(const struct pc_instance *instance, const char *map, const void *key, void *value);

/* A NULL @value deletes. */
int pc_map_put(const struct pc_instance *instance, const char *map, const void *key,
	       const void *value);

/* Leaves an entry that is there already as it is. */
int pc_map_add(const struct pc_instance *instance, const char *map, const void *key,
	       const void *value);

/* @keys and @values are arrays of @count. */
int pc_map_put_many(const struct pc_instance *instance, const char *map, const void *keys,
		    const void *values, size_t count);

/* A failure ends the walk. */
typedef int pc_map_visitor(const void *key, size_t key_size, const void *value, void *context);

int pc_map_each(const struct pc_instance *instance, const char *map, pc_map_visitor *visit,
		void *context);

/* A number that names the instance's maps until the next boot, or 0. */
uint32_t pc_map_set_id(const struct pc_instance *instance);

/* Whether those maps are still there, in a BPF filesystem that we do not see. */
bool pc_map_set_is_elsewhere(const struct pc_instance *instance, uint32_t id);

/* Finds a session by its id. */
int pc_map_find_session(const struct pc_instance *instance, uint64_t id,
			struct pc_session *session);

/* Runs a `syscall` program, which may change @context. Gives its return value, or -errno. */
int pc_program_run(int program, void *context, size_t size);

/* Waits until every program that runs now has returned. */
void pc_map_await_programs(void);

/* How the kernel knows the file that @fd is open on. Without @fs, it is taken for a plain one's. */
int pc_map_identify(const struct pc_instance *instance, int fd, const struct pc_traced_fs *fs,
		    struct pc_identify *file);

/* The same for many files, with a descriptor of the core's `identify`. */
int pc_map_identify_by(int program, int fd, const struct pc_traced_fs *fs,
		       struct pc_identify *file);

/*
 * The keys that this process has written. To find them in a map takes a walk over all its buckets.
 */
struct pc_written_key {
	const char *map;
	void *key;
	size_t key_size;
};

struct pc_written_keys {
	PC_VEC(struct pc_written_key) list;
	bool are_partial;
};

void pc_written_keys_free(struct pc_written_keys *written);

/* Keeps @value at @path in the BPF filesystem, in place of what was there. It needs no disk. */
int pc_pin_json(const char *path, const json_t *value);

/* NULL if there is none. */
json_t *pc_pinned_json(const char *path);
