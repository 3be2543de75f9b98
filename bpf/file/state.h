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
	__u32 dev; /* of its filesystem, or 0 if that has yet to be read */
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
	bool leads_on; /* the path is a volume's, or leads to one */
};

/* The directory that a workspace was last used in, and what the walk from there found. */
struct pc_last_directory {
	__u64 policy; /* see pc_policy_key */
	__u64 ancestry;
	__u64 top, hash;
	__u32 root;
	bool leads_on;
};

#define PC_CROWD_GROUPS 16
#define PC_CROWD_APART 64
#define PC_CROWD_RUN (PC_LABEL_SLOTS_MAX / 64) /* slots */

/* Writers who have ended, and whom every reader judges alike. */
struct pc_crowd_group {
	__u64 key;     /* see pc_crowd_key */
	__u64 version; /* of the newest, */
	__u32 slot;    /* and its slot */
	__u32 pad;
	__u64 runs; /* a bit for each run of slots that has one of them */
};

/* See crowd.h. */
struct pc_crowd {
	__u64 lock;		     /* held to change the summary, never to read it */
	__u64 age;		     /* label_crowd_age, when it was begun */
	__u64 begun;		     /* how often it has been */
	__u64 voided, voided_before; /* it is of no use while these differ */
	__u64 additions;	     /* to any slot */
	__u64 summed;		     /* the slots from this one on have not been looked at */
	__u64 apart_in_use;	     /* a bit for each of `apart` */
	__u32 hand;		     /* where the search for a spare slot goes on */
	__u32 group_count;
	__u64 other_runs; /* with slots that have been summed, and are in no group */
	struct pc_crowd_group groups[PC_CROWD_GROUPS];
	__u64 apart[PC_CROWD_APART]; /* the slots of running sessions; see PC_CROWD_ENTRY */
};

/* A search for a writer's slot. */
struct pc_slot_search {
	__u32 from;	    /* those before this are in a summary */
	__u32 found, spare; /* 1 + a slot, or 0 */
	__u32 offered;	    /* the same, for a spare one before `from` */
	bool is_claimed;    /* the slot was not the writer's before */
};

/* A reader's way through a summary. */
struct pc_crowd_reading {
	__u64 begun, apart_in_use;
	__u64 runs; /* that have writers whom no trusted group stands for */
	__u32 summed;
	__u32 trusted; /* a bit for each group */
	bool is_stale, met_other;
};

struct pc_file_work {
	struct pc_traced_fs fs;
	struct pc_place place;
	struct pc_place step; /* of a walk upward from it */
	struct pc_volume_match lookup;
	struct pc_trail trail;
	struct pc_last_directory last_directory;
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
	__u32 uncertain; /* the PC_LABEL_UNCERTAIN flags that a reader has to be told of */
	__u32 steps;	 /* that the walks of this run have taken */
	/* Not on the stack, where 6.1 takes a loop's first value for all its rounds. */
	struct pc_slot_search search;
	struct pc_crowd_reading reading;
	__s32 error;
	bool ignored;
	bool is_taken; /* the session has the data already */
	bool opened_gap;
	bool changed_outside;
	bool many_writers;		  /* `who` stands for its group in a summary */
	__u64 passed[PC_ROOT_LEVELS_MAX]; /* a ring of the trail's last dentries, by their steps */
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
