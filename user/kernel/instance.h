/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * An instance: a state directory, and the pins that belong to it.
 *
 *     /sys/fs/bpf/portcullis/<digest of the state directory's path>/
 *         state -> that path          version -> digest of the programs
 *         maps/                       one directory for each group in load.h
 *         sessions/<id>/              cgroup -> its path, and one link for each program
 *
 * Every process that uses the pins holds a shared flock on their directory, and removing them takes
 * an exclusive one.
 */
#pragma once

#include "base/memory.h"

#define PC_BPFFS "/sys/fs/bpf"
#define PC_DEFAULT_STATE_DIR "/var/lib/portcullis"

/* Locks on the state directory. A session's id is the lock that its owner holds. */
enum {
	PC_LOCK_LOAD,
	PC_LOCK_COLLECTOR,
	PC_LOCK_AGENT,
};

struct pc_instance {
	char *state_dir;
	char *pin_dir;
	int locks;
	int pins; /* -1 if nothing is pinned that this build can use */
};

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

/* Returns whether the lock was taken. */
bool pc_instance_lock(const struct pc_instance *instance, uint64_t lock, bool wait);
void pc_instance_unlock(const struct pc_instance *instance, uint64_t lock);
bool pc_instance_is_locked(const struct pc_instance *instance, uint64_t lock);

/* Whether another process runs a session, or collects. */
bool pc_instance_is_busy(const struct pc_instance *instance);

/* These return a new descriptor for something pinned. */
int pc_instance_get(const struct pc_instance *instance, const char *directory, const char *name);
int pc_instance_map(const struct pc_instance *instance, const char *name);

/* Removes all pins, unless something uses them. */
int pc_instance_unload(struct pc_instance *instance);

/* Removes the unused pins of instances whose state directory has been deleted. */
void pc_instance_reap_abandoned(void);

/* Whether the kernel has freed the cgroup that the session pinned in @directory was attached to. */
bool pc_pins_are_detached(const char *directory);
