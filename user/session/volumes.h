/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A session's volumes, as the directories that the kernel looks for. */
#pragma once

#include "kernel/backend.h"
#include "kernel/watch.h"
#include "policy/policy.h"

/* A volume's own directory, or a filesystem mounted below it. */
struct pc_volume_root {
	int fd; /* held, so that the inode keeps its number even on overlayfs */
	char *path;
	const char *volume; /* its name */
	const char *prefix; /* the end of `path`, below the volume */
};

struct pc_volumes {
	PC_VEC(struct pc_volume_root) roots;
	const struct pc_backend *backend; /* NULL with no volumes */
	struct pc_watch watch;
};

#define PC_VOLUMES_INIT                \
	{                              \
		.watch = PC_WATCH_INIT \
	}

/* Borrows names from @policy. */
int pc_volumes_open(struct pc_volumes *volumes, const struct pc_policy *policy);
void pc_volumes_clear(struct pc_volumes *volumes);

/* Chooses a back end and tells the kernel. A root's number is its index + 1. */
int pc_volumes_install(struct pc_volumes *volumes, struct pc_enclosure *enclosure);

json_t *pc_volumes_to_json(const struct pc_volumes *volumes);
