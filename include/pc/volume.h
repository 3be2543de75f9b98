/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A session's volumes and secrets, as user space tells them to the kernel. */
#pragma once

#include "pc/net.h"

/* What follows when a session consumes foreign work or reads a secret. */
enum pc_response {
	PC_RESPOND_LOG,
	PC_RESPOND_ALERT,
	PC_RESPOND_TAINT,
	PC_RESPOND_DENY,
	PC_RESPOND_KILL,
	PC_RESPOND_MISS,
	PC_RESPONSES,
};

/* The values are a released format. By strength, a miss lies between a taint and a denial. */
static inline __u32 pc_response_strength(enum pc_response response)
{
	return response == PC_RESPOND_MISS ? 2 * PC_RESPOND_TAINT + 1 : 2 * response;
}

static inline enum pc_response pc_response_stronger(enum pc_response one, enum pc_response other)
{
	return pc_response_strength(one) > pc_response_strength(other) ? one : other;
}

static inline bool pc_response_denies(enum pc_response response)
{
	return response == PC_RESPOND_DENY || response == PC_RESPOND_KILL;
}

enum pc_fs_kind {
	PC_FS_PLAIN,
	PC_FS_OVERLAY, /* only the upper inode's number lasts */
	PC_FS_BTRFS,   /* subvolumes and snapshots repeat inode numbers and generations */
	PC_FS_NFS,     /* there are no generations, but file handles */
	PC_FS_URL,     /* a server, whose objects the gateway names; see pc/gateway.h */
};

/* A filesystem that holds a volume or a secret. The key's id is its device. */
struct pc_traced_fs {
	__u64 hash_key[2];
	__u32 number; /* in labels; 0 if it holds no volume */
	__s32 tai_offset;

	/*
	 * These are modules, which may come after the programs, so CO-RE cannot find their fields.
	 * Both are 0 if the module has no BTF.
	 */
	__s16 from_inode; /* to btrfs_inode.root, or to nfs_inode.fh */
	__s16 from_root;  /* to the subvolume's id */
	__u8 kind;
	bool remote; /* other machines write to it, by another clock */
	bool has_secrets;
	bool has_sharing; /* one of its volumes has a pc_sharing */
};
PC_ASSERT_SIZE(struct pc_traced_fs, 32);

/* The policy at one root. The key's id is the root's number. */
struct pc_volume {
	__u32 volume_id;
	__u32 ignore; /* a digest of the patterns; 0 if there are none */
	__u8 foreign; /* a pc_response */
	bool audit;
	bool write_denied;
	bool unknown_is_foreign;
};
PC_ASSERT_SIZE(struct pc_volume, 12);

/* More of that policy, under the same key. A root that needs none of it has no entry. */
struct pc_sharing {
	__u32 trust_patterns; /* the number that stands for their list, or 0 */
	__u8 path_rules;      /* how many the root has */
	__u8 exec;	      /* a pc_response */
	bool has_exec;
	bool trusts_nobody;
	bool is_mounted; /* the session has a read-only or private mount there */
	__u8 pad[3];
};
PC_ASSERT_SIZE(struct pc_sharing, 12);

/*
 * Each rule under `paths` has a policy as a root has, with its `match` in the place of `ignore`.
 * They count from 1. The one after the last is the strictest, for a path that is too long to match.
 */
#define PC_PATH_RULES_MAX 16
#define PC_PATH_RULE(root, number) ((root) | (number) << 24)

/* The key's id for a group that is trusted at a root, or under a path rule. */
#define PC_TRUST_ID(root, group) ((__u64)(root) << 32 | (group))

/* The key that says that a list of patterns matches a group. It is the same for all sessions. */
#define PC_TRUST_MATCH(patterns, group) PC_TRUST_ID(patterns, group)

/* The key's id for a volume, which leads to its root's number. */
#define PC_VOLUME_ID(volume_id) PC_TRUST_ID(~0U, volume_id)

/* The key's id that lets one event of the session stand for many writers; see bpf/file/crowd.h. */
#define PC_SUMS_UP_WRITERS PC_TRUST_ID(0, 0)

/*
 * A volume is known by its inode, and by its path from its filesystem's root, so that a directory
 * that replaces it is the volume too. Each directory on that path is in the table of roots, by the
 * hash of its name in the hash of the one above. Its value is the number of the volume that it is,
 * or with PC_ROOT_BELOW, of one that it leads to.
 */
#define PC_ROOT_BY_NAME(hash, filesystem) ((struct pc_inode){ (hash), 0, (filesystem) })
#define PC_ROOT_BELOW (1U << 31)
#define PC_ROOT_LEVELS_MAX 128

/*
 * A file or directory is a secret by its inode. It is one by its name too, so that it stays one
 * when it is replaced: the key is then the name's hash, and its directory has `has_names`.
 */
struct pc_secret {
	__u32 number; /* from 1, after the volumes' roots */
	__u8 response;
	bool audit;
	bool has_names;
	__u8 pad;
};
PC_ASSERT_SIZE(struct pc_secret, 8);

/* What a path that is too deep to follow falls under: the strictest of the session's. */
#define PC_ROOT_UNKNOWN 0xfffffffe
#define PC_SECRET_UNKNOWN ((struct pc_inode){ .generation = ~0U })
