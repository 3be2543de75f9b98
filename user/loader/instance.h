/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * An instance: a state directory, and the pins that belong to it.
 *
 *     /sys/fs/bpf/portcullis/<digest of the state directory's path>/
 *         state -> that path          version -> digest of the programs
 *         maps/                       one directory for each group in load.h
 *         sessions/<id>/              see link_pins.h
 *         passes/                     see admitted_pods.h
 *
 * Every process that uses the pins holds a shared flock on their directory, and removing them takes
 * an exclusive one.
 */
#pragma once

#include "base/memory.h"

#define PC_BPFFS "/sys/fs/bpf"
#define PC_PIN_ROOT PC_BPFFS "/portcullis"
#define PC_DEFAULT_STATE_DIR "/var/lib/portcullis"

/* Locks on the state directory. A session's id is the lock that its owner holds. */
enum {
	PC_LOCK_LOAD,
	PC_LOCK_COLLECTOR,
	PC_LOCK_AGENT,
	PC_LOCK_NEST, /* held while a cgroup is given to a session */
};

#define PC_LOCK_CHANGE(session) ((session) ^ 1) /* held while it is reloaded, joined or ended */
#define PC_LOCK_KEEPER(session) ((session) ^ 2)

#define PC_ID_FORMAT "%016" PRIx64

struct pc_instance {
	char *state_dir;
	char *pin_dir;
	int locks;
	int pins;		     /* -1 if nothing is pinned that this build can use */
	int loading;		     /* how often PC_LOCK_LOAD has been taken */
	struct pc_load_ahead *ahead; /* or NULL */
	struct pc_written_keys
		*written; /* NULL, except in a process that will end the session that it starts */
};

bool pc_bpffs_is_mounted(void);

/* Where the state directory is, or would be. */
const char *pc_instance_state_dir(void);

/* With @create, makes the directories and mounts bpffs. Without, -ENOENT means no state at all. */
int pc_instance_open(bool create, struct pc_instance **instance);
void pc_instance_free(struct pc_instance *instance);

static inline void pc_instance_free_at(struct pc_instance **instance)
{
	pc_instance_free(*instance);
}

#define __instance __cleanup(pc_instance_free_at)

/* Looks again for pins that were not there when the instance was opened. */
int pc_instance_find_pins(struct pc_instance *instance);

/* Whether the pinned programs are this build's, and a way to say so. */
bool pc_instance_is_current(const struct pc_instance *instance);
int pc_instance_set_current(const struct pc_instance *instance);

/* Returns whether the lock was taken. */
bool pc_instance_lock(const struct pc_instance *instance, uint64_t lock, bool wait);
void pc_instance_unlock(const struct pc_instance *instance, uint64_t lock);
bool pc_instance_is_locked(const struct pc_instance *instance, uint64_t lock);

/*
 * Returns a descriptor that holds the lock beside others who share it. It shows to the caller too.
 */
int pc_instance_share(const struct pc_instance *instance, uint64_t lock);

/* Whether another process runs a session, or collects. */
bool pc_instance_is_busy(const struct pc_instance *instance);

/* The directory of a session's pins. */
char *pc_instance_session_dir(const struct pc_instance *instance, uint64_t session);

/* These return a new descriptor for something pinned. */
int pc_instance_get(const struct pc_instance *instance, const char *directory, const char *name);
int pc_instance_map(const struct pc_instance *instance, const char *name);

/* Removes all pins, unless a session uses them (-EBUSY) or a process does (-EAGAIN). */
int pc_instance_unload(struct pc_instance *instance);

/* Removes the unused pins of instances whose state directory has been deleted. */
void pc_instance_reap_abandoned(void);

/* The file for the messages of processes that have no terminal. Returns what open() does. */
int pc_keepers_log_open(const char *state_dir);
