/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One group of the BPF object's programs, fitted to this kernel and to the instance's maps. */
#pragma once

#include "loader/instance.h"

enum pc_prog_group {
	PC_PROGS_CORE,
	PC_PROGS_GUARD,
	PC_PROGS_GATEWAY,
	PC_PROGS_STRAYS,
	PC_PROGS_LOCK_DOWN,
	PC_PROGS_LABELS, /* with the maps that the file programs use */
	PC_PROGS_URL_VOLUMES,
	PC_PROGS_FILE_HOOKS,
	PC_PROGS_FILE_FSNOTIFY,
	PC_PROG_GROUPS,
};

const char *pc_prog_group_name(enum pc_prog_group group);

#define PC_NEST_SLOTS 8 /* see cgroup/nesting.h */

/* What a nest slot calls its copy of a map, or of the core. */
char *pc_nest_slot_name(const char *name, int nest_slot);

struct pc_programs {
	enum pc_prog_group group;
	int nest_slot; /* 0, unless it is the core */
	struct pc_bpf *bpf;
};

/*
 * Has the kernel verify them. Maps that are missing are made and pinned. Free it after a failure
 * too.
 */
int pc_programs_load(const struct pc_instance *instance, struct pc_programs *set);
void pc_programs_free(struct pc_programs *set);

/*
 * Pins them in place of all that @directory holds. A hook has its new program before it loses the
 * old.
 */
int pc_programs_pin(const struct pc_instance *instance, const struct pc_programs *set,
		    const char *directory);

bool pc_has_capability(int capability);
