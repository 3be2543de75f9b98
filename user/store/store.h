/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The event store: one SQLite file in WAL mode, written by whichever process holds its write lock.
 * Its tables are in the other headers here.
 */
#pragma once

#include "base/memory.h"

struct pc_store;

/* In the state directory. A process that writes holds a POSIX lock on all of it. */
#define PC_STORE_LOCK "store.lock"

/* Without @create, -ENOENT means that nothing has been stored yet. */
int pc_store_open(const char *state_dir, bool create, struct pc_store **store);
/* While others write to it, a format is refused whose build would fail on the new one. */
int pc_store_open_in_use(const char *state_dir, struct pc_store **store);
int pc_store_open_read_only(const char *state_dir, struct pc_store **store);
void pc_store_free(struct pc_store *store);

static inline void pc_store_free_at(struct pc_store **store)
{
	pc_store_free(*store);
}

#define __store __cleanup(pc_store_free_at)

/*
 * If the file has been removed, emptied or replaced, goes on with the one that has its name now,
 * which this makes if need be. A transaction begins with that too.
 */
int pc_store_follow_replacement(struct pc_store *store);

/* How often that has happened, and how often the new file was not a recovery of the old one. */
unsigned int pc_store_generation(const struct pc_store *store);
unsigned int pc_store_history(const struct pc_store *store);

/* A random number, which its recoveries share. It is 0 for one from before there were any. */
uint64_t pc_store_identity(const struct pc_store *store);

/* Whether this process has made the file. */
bool pc_store_is_new(const struct pc_store *store);

/* The group that may read the store beside root; 0 for none. */
int pc_store_share(struct pc_store *store, gid_t group);
gid_t pc_store_readers(const struct pc_store *store);

/* Whether commits wait for the disk. Otherwise a power cut can undo the last few. */
int pc_store_set_durable(struct pc_store *store, bool durable);

/* Takes the write lock. Unless @wait, -EBUSY says that another process has it. */
int pc_store_begin(struct pc_store *store, bool wait);

/* Commits if @result is no failure, else rolls back. Returns the outcome of the whole. */
int pc_store_end(struct pc_store *store, int result);

/* How far a ring buffer has been stored. It is written in the same transaction as the events. */
int pc_store_get_position(struct pc_store *store, const char *ring, uint64_t *position);
int pc_store_set_position(struct pc_store *store, const char *ring, uint64_t position);

/* Policies are kept once each, by digest. */
int pc_store_add_policy(struct pc_store *store, const char *digest, const char *document);
int pc_store_get_policy(struct pc_store *store, const char *digest, json_t **document);

/* The same, but NULL for one of more than @max bytes. */
int pc_store_get_small_policy(struct pc_store *store, const char *digest, int64_t max,
			      json_t **document);
