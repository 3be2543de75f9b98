/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The filesystems that hold a session's volumes and secrets. */
#pragma once

#include "files/label_journal.h"
#include "pc/volume.h"
#include "sys/mounts.h"

struct pc_used_filesystem {
	const struct pc_mount *mount;
	struct pc_traced_fs traced;
	int fd; /* borrowed; a file in it, and a directory if it has volumes */
	const char *path;
	bool has_volumes;
};

struct pc_filesystems {
	struct pc_mounts mounts, earlier;
	PC_VEC(struct pc_used_filesystem) used;
};

/*
 * Reads the mounts, through @proc or with -1 through /proc. Those of one earlier view stay valid.
 */
int pc_filesystems_read_mounts(struct pc_filesystems *filesystems, int proc);

/* Returns the index in `used` of the one that holds @path, which @fd is open on. */
int pc_filesystems_add(struct pc_filesystems *filesystems, const char *path, int fd);
void pc_filesystems_clear(struct pc_filesystems *filesystems);

/* Gives those with volumes their numbers, and sees that their labels are in the kernel. */
int pc_filesystems_restore(struct pc_filesystems *filesystems, struct pc_label_journal *journal);

/* @path from its filesystem's root. */
char *pc_filesystems_inside(const struct pc_filesystems *filesystems, const char *path);

/* The number that stands in labels for the volume at such a path. */
uint32_t pc_filesystem_volume_id(const struct pc_used_filesystem *used, const char *inside);

/* The numbers of those with volumes. */
json_t *pc_filesystems_to_json(const struct pc_filesystems *filesystems);

/* Whether files in a volume outlast a reboot. */
bool pc_filesystems_are_lasting(const struct pc_filesystems *filesystems);
