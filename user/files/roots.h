/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy's volumes and secrets, as the files that the kernel looks for. */
#pragma once

#include "files/filesystems.h"
#include "policy/policy.h"
#include "sys/mount_view.h"

/* A volume's directory or a secret, or a filesystem that is mounted below one. */
struct pc_root {
	int fd; /* held, so that the inode keeps its number even on overlayfs; -1 if missing */
	int directory; /* for a secret: the one that holds its name, or -1 */
	char *path, *parent;
	const char *prefix; /* the end of `path`, below the volume or the secret */
	char *name;	    /* a persistent volume's own */
	char *inside;	    /* `path` from its filesystem's root */
	char *host_path;    /* where we see it, if that is not at `path` */
	/* `inside` as it would be if one of the symlinks to it were a directory. */
	pc_strings unfollowed;
	size_t base;	   /* the index of the volume's own directory */
	size_t filesystem; /* an index */

	/* One of these is NULL. */
	const struct pc_policy_volume *volume;
	const struct pc_policy_secret *secret;
};

/* A root's number is its index + 1. */
struct pc_roots {
	PC_VEC(struct pc_root) list;
	struct pc_filesystems filesystems;
};

/* Borrows from @policy. */
int pc_roots_open(struct pc_roots *roots, const struct pc_policy *policy,
		  const struct pc_mount_view *view);
void pc_roots_clear(struct pc_roots *roots);

static inline struct pc_used_filesystem *pc_root_filesystem(const struct pc_roots *roots,
							    const struct pc_root *root)
{
	return &roots->filesystems.used.items[root->filesystem];
}

static inline const char *pc_root_host_path(const struct pc_root *root)
{
	return root->host_path ?: root->path;
}

const char *pc_root_volume_name(const struct pc_roots *roots, const struct pc_root *root);

/* What the collector needs to turn a root's number into words. */
json_t *pc_roots_to_json(const struct pc_roots *roots);
