/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The mounts of this process's namespace. */
#pragma once

#include "base/memory.h"

struct pc_mount {
	const char *root;  /* what part of the filesystem is mounted */
	const char *point; /* where */
	const char *device;
	const char *type;
	const char *source;
	const char *options; /* the filesystem's own */
	uint64_t id;
};

struct pc_mounts {
	PC_VEC(struct pc_mount) list;
	char *text;
};

int pc_mounts_read(struct pc_mounts *mounts);
int pc_mounts_read_at(int dir, const char *mountinfo, struct pc_mounts *mounts);
void pc_mounts_clear(struct pc_mounts *mounts);

#define __mounts __cleanup(pc_mounts_clear)

/* The mount that holds @path, which has no links in it, or NULL. */
const struct pc_mount *pc_mounts_find(const struct pc_mounts *mounts, const char *path);

/* Such a path from its filesystem's root; "" for the root itself. */
char *pc_mount_path_inside(const struct pc_mount *mount, const char *path);

/* The way back, or NULL if @mount does not show that part of that device. */
char *pc_mount_path_to(const struct pc_mount *mount, const char *device, const char *inside);

/* Appends every path that leads to the directory @path, through whichever mount. */
void pc_mounts_find_aliases(const struct pc_mounts *mounts, const char *path, pc_strings *aliases);

/* Whether its mount point still leads to it, with nothing mounted over it. */
bool pc_mount_is_visible(const struct pc_mount *mount);
