/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What keeps a command, even one that is root, from stepping around its policy or undoing it.
 * docs/threat-model.md lists each attack and what closes it.
 */
#pragma once

#include "confine/covers.h"
#include "confine/places.h"
#include "confine/unix_sockets.h"

struct pc_confinement {
	bool has_volumes;
	bool active;
	bool has_hooks;	     /* so sockets that appear later are closed too */
	bool has_spare_proc; /* see own_proc.h */
	/* False if a socket was left open, or the kernel cannot guard processes. */
	bool is_complete;
	pc_unix_sockets open_sockets;
	pc_strings closed_sockets;
	pc_strings hidden;	     /* directories */
	const json_t *volume_mounts; /* borrowed; see sys/volume_mounts.h. Also when not active */
	pc_strings bundles;	     /* for pc_mount_cover_files; likewise */
	pc_covers covers;	     /* likewise */
	struct pc_places places;
};

/*
 * The part that needs nothing of the processes: loads the guards, and tells them of `open_sockets`.
 */
int pc_confinement_guard(struct pc_confinement *confinement, const struct pc_session_cgroup *cg);

/* Then, for a command that we start: decides what it is to hide and close. */
int pc_confinement_plan(struct pc_confinement *confinement, const struct pc_policy *policy,
			const struct pc_instance *instance);
void pc_confinement_clear(struct pc_confinement *confinement);

/* The part that the new process does to itself, while it is still root. */
int pc_confinement_enter(const struct pc_confinement *confinement);

/*
 * A call to a closed socket makes no event. This names those that @words point to, each of which is
 * an argument or a NAME=value.
 */
void pc_confinement_tell_closed(const struct pc_confinement *confinement, char *const *words,
				size_t count);

/* Whether Landlock can keep signals and abstract sockets within a session (Linux 6.12). */
bool pc_landlock_has_scopes(void);

/* Whether the guard hooks work. */
int pc_probe_guard(struct pc_instance *instance);
