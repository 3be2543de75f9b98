/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the file programs keep, in a workspace and in maps of their own. */
#pragma once

#include "core/compat.h"
#include "pc/gateway.h"
#include "pc/glob.h"
#include "pc/label.h"
#include "pc/volume.h"

/* A name in a directory, and what it leads to. Without a name, it is the dentry's own. */
struct pc_place {
	__u64 dentry;
	__u64 name;
	__u64 inode;
	__u32 name_len;
};

#define PC_TREE_WRITERS_MAX 4

/* What can be said of a file that has no label. */
struct pc_inherited {
	struct pc_label
		tree_writers[PC_TREE_WRITERS_MAX]; /* those who moved in a tree that holds it */
	__u32 count;
	__u32 uncertain;
	__u64 dentry;
	struct pc_inode_stat above;
	bool in_volume; /* the walk has yet to reach the volume's own directory */
};

/* Where a place lies, for this session. */
struct pc_volume_match {
	__u64 top;	   /* the root's dentry */
	__u32 root;	   /* 0: in no volume */
	__u32 below;	   /* the root that the place's name is, or leads to */
	__u32 rule;	   /* whose policy applies: the root, or a PC_PATH_RULE */
	bool outside;	   /* it is the volume's by its label alone */
	bool linked;	   /* it is in no volume by this name, but is written and has others */
	bool redirects;	   /* a link or a tree here decides what is at a path that trusts nobody */
	bool holds_denied; /* or at one that may not be written */
};

/* A walk up to the filesystem's root, and back down. */
struct pc_trail {
	__u64 at;
	__u64 hash;    /* of the path down to here */
	__u32 length;  /* in steps; 0 unless it has reached the root */
	__u32 nearest; /* the step at which a volume has been found */
};

struct pc_file_work {
	struct pc_traced_fs fs;
	struct pc_place place;
	struct pc_place step; /* of a walk upward from it */
	struct pc_volume_match lookup;
	struct pc_trail trail;
	struct pc_volume volume;
	struct pc_sharing sharing; /* set with the path rules */
	struct pc_inode_stat stat;
	struct pc_inherited inherited;
	struct pc_label who;   /* the writer that is being added, or consumed */
	struct pc_label blank; /* never written */
	struct pc_hashed_name name;
	struct pc_glob_state glob;
	struct pc_secret secret;
	__u64 namer; /* who gave the file its name, if that counts and has yet to be judged */
	__u32 ignores_beside, ignores_below; /* digests of `ignore`, as it applies there */
	__u32 op;
	__u32 steps; /* that the walks of this run have taken */
	__u32 spare; /* not on the stack, where 6.1 takes a loop's first value for all its rounds */
	__s32 error;
	bool ignored;
	bool is_taken; /* the session has the data already */
	bool opened_gap;
	bool changed_outside;
};

struct pc_url_work {
	struct pc_url_request request;
	struct pc_label_key key; /* of the object whose writers are being gone through */
	__u64 call;		 /* the address of the program's context */
	__u64 replaced;		 /* when the target was last written whole, or 0 */
	__u64 slot;		 /* of the entry that is being added or dropped */
	__u64 refused;		 /* the last writer for whom the read was refused */
	__u32 ignored_by;	 /* for the target's own name */
	bool is_full;
	bool is_unrecorded;
	bool has_trusted, takes_trusted; /* a read goes through foreign writers first */
};

/* Behind a URL there is no dentry and no task. The gateway tells the path and the process. */
static __always_inline bool pc_is_url(const struct pc_file_work *file)
{
	return file->fs.kind == PC_FS_URL;
}

/* An open file through which a session can change a labelled one. */
struct pc_hold {
	struct pc_label_key key;
	__u64 inode;
	bool wrote;
	bool mapped;
	__u16 generation; /* of the policy that let it write */
};
