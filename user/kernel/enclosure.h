/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A session as the kernel has it: a cgroup, pinned links on it, and map entries. */
#pragma once

#include "kernel/instance.h"
#include "pc/tables.h"

struct pc_enclosure {
	struct pc_instance *instance;
	uint64_t id;
	char *pin_dir;
	char *cgroup_path; /* NULL if it is not known */
	int cgroup;	   /* -1 if it is gone */
};

#define PC_ID_FORMAT "%016" PRIx64

/* Makes the cgroup below the caller's own, under a new id whose lock the caller then holds. */
int pc_enclosure_create(struct pc_instance *instance, struct pc_enclosure **enclosure);

/* What is left of an earlier one. @cgroup_path stands in if its pins are gone; it may be NULL. */
struct pc_enclosure *pc_enclosure_find(struct pc_instance *instance, uint64_t id,
				       const char *cgroup_path);

/* Frees the handle and gives up its lock. The kernel's side stays. */
void pc_enclosure_free(struct pc_enclosure *enclosure);

static inline void pc_enclosure_free_at(struct pc_enclosure **enclosure)
{
	pc_enclosure_free(*enclosure);
}

#define __enclosure __cleanup(pc_enclosure_free_at)

/* Puts the cgroup under @settings, whose identity fields are filled in here. */
int pc_enclosure_attach(struct pc_enclosure *enclosure, struct pc_session *settings);

int pc_enclosure_tally(const struct pc_enclosure *enclosure, struct pc_tally *tally);

/* From here on, no packet passes and no event is made. */
int pc_enclosure_close(struct pc_enclosure *enclosure);

/*
 * Kills what is left and removes it all. The links stay, denying everything, for as long as a
 * socket could still send what it has queued; a later call finishes the job.
 */
int pc_enclosure_destroy(struct pc_enclosure *enclosure);
