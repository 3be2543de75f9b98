/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Labels: who wrote each file and each name. They belong to the instance, not to a session, and the
 * store keeps a copy. So the flags' values and the hash are part of its format.
 */
#pragma once

#include "pc/net.h"

#define PC_LABELS_DEFAULT (1 << 22)
#define PC_LABEL_SLOTS_MAX (1 << 14)
#define PC_CROWD_SIZE \
	16 /* an object with more slots than this has a summary; see bpf/file/crowd.h */
#define PC_FILESYSTEM_OF_PROBES 1 /* nothing on it is labelled */

/* A file, by numbers that outlast a mount. The store gives each filesystem its own. */
struct pc_object {
	__u64 ino;
	__u32 filesystem;
	__u32 generation;
};

/*
 * An object has one slot for each writer. Slot 0, the head, also speaks for the object as a whole.
 * A directory's slots count the names that each writer has in it, and every such name has an entry
 * of its own, whose `slot` is its hash with PC_SLOT_OF_NAME set.
 */
struct pc_label_key {
	struct pc_object object;
	__u64 slot;
};
PC_ASSERT_SIZE(struct pc_label_key, 24);

#define PC_SLOT_OF_NAME (1ULL << 63)

enum pc_label_flag {
	PC_LABEL_CONTENT = 1 << 0, /* what the writer wrote */
	PC_LABEL_XATTR = 1 << 1,
	PC_LABEL_TREE = 1 << 2, /* moved in: all that is below and has no label */
	PC_LABEL_TAINTED = 1 << 3,
	PC_LABEL_MORE = 1 << 4, /* the next slot exists */

	/* In the head. */
	PC_LABEL_UNKNOWN = 1 << 8,    /* someone outside the sessions wrote it too */
	PC_LABEL_UNRECORDED = 1 << 9, /* a session may have, and its label was lost */
	PC_LABEL_HAS_TREE = 1 << 10,
	PC_LABEL_LEFT = 1 << 11, /* it has been given a name outside the volumes */

	PC_LABEL_DISTRUSTED = 1 << 16, /* only in a label from the fleet, which is in no table */
};

#define PC_LABEL_ROLES (PC_LABEL_CONTENT | PC_LABEL_XATTR | PC_LABEL_TREE)
#define PC_LABEL_UNCERTAIN (PC_LABEL_UNKNOWN | PC_LABEL_UNRECORDED)

/* With its key and the map's own header, this just fills a 128-byte slab. */
struct pc_label {
	__u64 writer;  /* a session's id */
	__u64 version; /* when it last wrote, in CLOCK_TAI */
	__u32 group;
	__u32 flags;
	/* The writer's names, or its open files; in a name's entry, its writer's slot. */
	__u32 count;
	union {
		struct {
			__u16 size, mtime; /* digests, in a file's head */
		};
		/* In a directory: a digest of the patterns that these names matched there. */
		__u32 ignored_by;
	};

	/* In the head. The stamp is how the last session left it. */
	union {
		__s64 ctime;
		__u64 child; /* in a name's entry: the inode that it was given to */
	};
	__u32 volume_id; /* the volume that it was last seen in */
	__u32 busy;	 /* changes that await their stamp, and in the upper bits, until when */
};
PC_ASSERT_SIZE(struct pc_label, 48);

/* Whether a slot's writer has anything in the object now. */
static __always_inline bool pc_label_is_active(const struct pc_label *label)
{
	return label->count || (label->flags & PC_LABEL_ROLES);
}

/* Keyed by the filesystem's number. The entry exists once its stored labels have been loaded. */
struct pc_filesystem {
	__u64 gap; /* 0, or the second since which a session's writes may lack their labels */
	/* Changes when verdicts may have though no label has, or a walk may have missed a file. */
	__u64 epoch;
	__u64 moves; /* of directories; on a server, requests that may have left idle labels */
	__u64 full;  /* the table had no room */
};

/* A file as it is now. */
struct pc_inode_stat {
	struct pc_object object;
	__u64 address; /* of the inode; 0 to and from user space */
	__s64 ctime, mtime;
	__u64 size;
	__u32 type;
	bool open_for_writing;
	bool locked; /* by another task, which may be between a change and its hook */
	bool remote; /* as its filesystem is */
	bool lower;  /* not yet copied up by overlayfs, so it can have no label */
};

/*
 * User space changes labels through a program, so that a session's own changes are not overwritten.
 */
enum pc_relabel_op {
	PC_RELABEL_DROP_NAME, /* unless it has been made anew since `version` */
	PC_RELABEL_ADD_NAME,
	PC_RELABEL_ADD_WRITER, /* of all of it; PC_LABEL_UNCERTAIN in `label` goes to a new head */
	PC_RELABEL_VERIFY,
	PC_RELABEL_STAMP, /* and add the flags of `label` */
	PC_RELABEL_FORGET,
	PC_RELABEL_ACCEPT, /* as it is, it has no writer, known or unknown; its names keep theirs */
	/* It has no label, or one that is out of date, and a gap is to blame. */
	PC_RELABEL_MARK_LOST,
	PC_RELABEL_OPEN_GAP,  /* its filesystem has one since `version` */
	PC_RELABEL_CLOSE_GAP, /* unless its epoch is no longer `version` */
	PC_RELABEL_NEW_EPOCH,
	PC_RELABEL_FORGET_IDLE, /* unless it has had a writer since `version` */
	PC_RELABEL_PRUNED,	/* its server has no idle labels left */
};

struct pc_relabel {
	struct pc_inode_stat stat;
	__u64 slot, version;
	__u32 op;
	__u32 volume_id;
	struct pc_label label;
};

#define PC_NAME_WORDS 32

/* A name in a directory, padded with zeros. With no name, it stands for the object itself. */
struct pc_hashed_name {
	struct pc_object object;
	__u64 words[PC_NAME_WORDS];
};

static __always_inline __u64 pc_rotate(__u64 word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static __always_inline void pc_sip_round(__u64 v[4])
{
	v[0] += v[1];
	v[2] += v[3];
	v[1] = pc_rotate(v[1], 13) ^ v[0];
	v[3] = pc_rotate(v[3], 16) ^ v[2];
	v[2] += v[1];
	v[0] = pc_rotate(v[0], 32) + v[3];
	v[1] = pc_rotate(v[1], 17) ^ v[2];
	v[3] = pc_rotate(v[3], 21) ^ v[0];
	v[2] = pc_rotate(v[2], 32);
}

/*
 * SipHash-1-3 of the object and @len bytes of name. It is keyed because a session that found two
 * names with one hash could remove one of them, and leave the other with no writer.
 */
static __always_inline __u64 pc_hash_name(const __u64 key[2], const struct pc_hashed_name *name,
					  __u32 len)
{
	__u64 v[4] = { key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
		       key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573 };
	const __u64 *words = (const __u64 *)name;
	__u64 total = sizeof(name->object) + len;

	for (__u32 i = 0; i < sizeof(*name) / 8 && i <= total / 8; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it loses track of the cast */
		__u64 word = words[i] | (i == total / 8 ? total << 56 : 0);

		v[3] ^= word;
		pc_sip_round(v);
		v[0] ^= word;
	}
	v[2] ^= 0xff;
	for (int i = 0; i < 3; i++)
		pc_sip_round(v);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}
