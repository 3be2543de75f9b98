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

/* Opens that path. -ENOENT: there is none, or another mount lies over it. Sets no message. */
int pc_mount_open_inside(const struct pc_mount *mount, const char *device, const char *inside);

/* Appends every path that leads to the directory @path, through whichever mount. */
void pc_mounts_find_aliases(const struct pc_mounts *mounts, const char *path, pc_strings *aliases);

/* Opens @path with O_PATH, unless a symlink is on the way. Returns -1 with errno on failure. */
int pc_mount_open_point(int dir, const char *path);

/*
 * Keeps the directories above @path from being renamed in this namespace. It stacks them up on the
 * directory @stack, so the caller has to cover that.
 */
int pc_mount_fix_in_place(const char *path, const char *stack);

/*
 * A new mount has to be attached to be cloned. On top of the root, it hides nothing from us. The
 * second leaves us in the root directory. These return false with errno.
 */
bool pc_mount_attach_aside(int mount);
bool pc_mount_detach_aside(int mount);

/* Whether its mount point still leads to it, with nothing mounted over it. */
bool pc_mount_is_visible(const struct pc_mount *mount);

/*
 * @covers has the path of each file to be covered, and then that of the one to show in its place.
 */
int pc_mount_cover_files(const pc_strings *covers);
