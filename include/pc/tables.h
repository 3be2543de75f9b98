/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Keys and values of the maps that user space touches. The maps are flat and shared by all sessions
 * of an instance. Every key holds the session's id, or a policy key that is made from it, which is
 * how a session's entries are purged.
 *
 * A later build takes the pinned maps over under live sessions. So their layouts are a released
 * format: a field can be added only in padding, with zero meaning what was so before.
 */
#pragma once

#include "pc/label.h"
#include "pc/net.h"
#include "pc/volume.h"

#define PC_RECORD_TYPES_MAX 16
#define PC_SESSION_LEVEL_MAX 32 /* how deep in the cgroup tree a session may start */
#define PC_GRANT_SLOTS 64
#define PC_GRANT_OWN_SLOTS 8
#define PC_WORKSPACES_PER_CPU 4

enum pc_loopback {
	PC_LOOPBACK_OWN,
	PC_LOOPBACK_ALLOW,
	PC_LOOPBACK_DENY,
};

enum pc_file_backend {
	PC_FILES_NONE,
	PC_FILES_HOOKS,
	PC_FILES_FSNOTIFY,
};

/* It only ever rises. */
enum pc_taint {
	PC_TAINT_NONE,
	PC_TAINT_AUDIT,	 /* recorded, with no effect */
	PC_TAINT_NARROW, /* only `tainted.allow` is left */
	PC_TAINT_CUT,	 /* no egress and no writes to volumes */
};

enum pc_session_kind {
	PC_SESSION_RUN,
	PC_SESSION_PROBE,    /* a feature probe: events only set bits in pc_counters.seen */
	PC_SESSION_ATTACHED, /* its cgroup may have had sockets before it */
	PC_SESSION_JOB,	     /* one of its processes is a pc_job_owner */
};

/*
 * Keyed by cgroup id. The kernel writes `taint`, and user space the rest. The entry for a member, a
 * container's cgroup that belongs to a session elsewhere, has only that one's `id` and `cgroup`.
 */
struct pc_session {
	__u64 id;
	__u64 cgroup;
	__u64 netns;  /* a cookie; DNS answers are believed only there, and in its members' */
	__u64 secret; /* seeds the fingerprints of names */
	__u64 grace_ns;
	__u16 record_types[PC_RECORD_TYPES_MAX];
	__u32 taint;
	__u32 group; /* its number in labels; 0 for none */
	union {
		struct {
			__u8 loopback;
			__u8 audit;
			__u8 file_backend; /* none, unless it has volumes or secrets */
			__u8 guarded;	   /* kept from processes and unix sockets outside it */
			__u8 kind;
			__u8 closed;	  /* over: nothing passes and nothing is reported */
			__u16 generation; /* of its policy */
		};
		__u64 switches; /* so that a reload sets them all at once */
	};
};
PC_ASSERT_SIZE(struct pc_session, 88);

/* What a policy's entries have in place of the session's id. */
#define PC_POLICY_KEY(id, generation) ((id) ^ (generation))
#define PC_GENERATION_MASK 0xffffULL

static inline __u64 pc_policy_key(const struct pc_session *session)
{
	return PC_POLICY_KEY(session->id, session->generation);
}

/* The process that starts a job's steps, and is itself left alone. Keyed by session id. */
struct pc_job_owner {
	__u64 started; /* in clock ticks since boot */
	__u64 pid;
};

#define PC_SEEN_TYPE(type) (1ULL << (type))
#define PC_SEEN_FILE_OP(op) (1ULL << (32 + (op)))

/* Keyed by session id. Only the kernel changes it once it exists. */
struct pc_counters {
	__u64 cgroup;
	__u64 seq;	   /* the last number given to an event */
	__u64 unreported;  /* events lost since the last `lost` event */
	__s64 connections; /* TCP sockets that can still send, orphans included */
	__s64 questions;   /* DNS questions that await an answer */
	__u64 rationed;	   /* bytes of events in the ring's reserve */
	__u64 seen;	   /* the kinds of event that it has made */
};
PC_ASSERT_SIZE(struct pc_counters, 56);

/* Keyed by session id and pc_trigger_kind. It fires once in a session's life. */
struct pc_trigger {
	__u64 count, fired;
	__u32 after; /* so many; 0: never */
	__u32 action;
};
PC_ASSERT_SIZE(struct pc_trigger, 24);

/* What the processes that read the ring of events share. No program touches it. */
struct pc_ring_progress {
	__u64 served;	  /* the position up to which requests have been served */
	__u64 stalled_at; /* the position at which storing last failed */
	__u64 stall_error;
};

enum pc_action {
	PC_ALLOW,
	PC_DENY,
	PC_PROXY,
	PC_KEEP,  /* allows nothing, but a tainted session keeps only what such a rule covers too */
	PC_STEER, /* allows nothing either; what it covers is inspected, and goes to the gateway */
};

enum pc_rule_flag {
	PC_RULE_WEB_PORTS = 1, /* no port was written: just `low` and `high`, not those between */
	PC_RULE_UNCHECKED = 2, /* server names are not checked */
	PC_RULE_METERED = 4,   /* max_upload applies */
	PC_RULE_LOCALHOST = 8, /* for that name or one below it, so it can allow their addresses */
	PC_RULE_WATCHED = 16,  /* the policy has inspected hosts, which this must not lead around */
	PC_RULE_EXPIRES = 32,  /* never together with a meter */
};

struct pc_rule_key {
	__u64 session;
	__u64 number; /* from 1; 0 means no rule */
};

/* The rules that cover one name or address form a chain, the most specific first. */
struct pc_rule {
	union {
		__u64 max_upload;
		__u64 expires; /* CLOCK_BOOTTIME */
	};
	__u64 uploaded;
	__u32 max_names; /* 0: no budget */
	__u32 names;
	__u32 next;
	__u32 shape; /* equal for chains that treat all ports alike */
	__u16 low, high;
	__u8 protos;
	__u8 action;
	__u8 flags;
	__u8 pad;
};
PC_ASSERT_SIZE(struct pc_rule, 40);

static inline bool pc_rule_covers(const struct pc_rule *rule, __u32 proto, __u32 port)
{
	if (!(rule->protos & proto))
		return false;
	if (rule->flags & PC_RULE_WEB_PORTS)
		return port == rule->low || port == rule->high;
	return port >= rule->low && port <= rule->high;
}

static inline bool pc_rule_has_expired(const struct pc_rule *rule, __u64 now)
{
	return (rule->flags & PC_RULE_EXPIRES) && now >= rule->expires;
}

static inline bool pc_rule_covers_all(const struct pc_rule *rule)
{
	return rule->protos == (PC_TCP | PC_UDP) && rule->low <= 1 && rule->high == 0xffff;
}

/*
 * Names are a tree of their parts, so they are compared whole and not by a digest. (An LPM trie
 * cannot hold a 253-byte name beside a session id.) The kernel reads names from the right, so a
 * part is stored backwards.
 */
struct pc_node_key {
	__u64 session;
	__u64 parent; /* 0: the root */
	__u8 part[PC_NAME_PART_MAX + 1];
};
PC_ASSERT_SIZE(struct pc_node_key, 80);

/*
 * The `*` of `results*.example.com` makes a node whose parent has this bit. Its part is `results`,
 * and is stored forwards.
 */
#define PC_NODE_PARTIAL (1ULL << 32)

enum pc_node_mark {
	PC_NODE_SEARCH_DOMAIN = 1,
	PC_NODE_OWN_NAME = 2, /* of the machine or container */
	PC_NODE_HAS_PARTIALS = 4,
};

struct pc_node {
	__u32 id;
	__u32 exact; /* the chain for this name */
	__u32 below; /* the chain for names below it */
	__u32 step;  /* a search tries this name on its way to a name of this rule */
	__u32 steps_below;
	__u16 step_is_kept, steps_below_are_kept;
	__u32 marks;
};
PC_ASSERT_SIZE(struct pc_node, 28);

/* LPM trie key; the value is the number of a chain's first rule. */
struct pc_prefix_key {
	__u32 bits;
	__u64 session;
	__u32 v4; /* keeps ::/0 from covering IPv4 */
	struct pc_addr addr;
} __attribute__((packed, aligned(4)));
PC_ASSERT_SIZE(struct pc_prefix_key, 32);

#define PC_PREFIX_FIXED_BITS 96

enum pc_host_flag {
	PC_HOST_RESOLVER = 1, /* under the policy key */
	PC_HOST_LOCAL = 2,    /* under the session's id */
};

/* The value is a __u32 of pc_host_flag. */
struct pc_host_key {
	__u64 session;
	struct pc_addr addr;
};

enum pc_member_role {
	PC_MEMBER_NETWORK, /* `number` is its namespace's cookie */
	PC_MEMBER_RESOLVER,
	PC_MEMBER_ADDRESS,
	PC_MEMBER_TCP_PORT, /* published at `addr` of the host, or with none, at all of them */
	PC_MEMBER_UDP_PORT,
};

/* What a container brings to its session. The value is its cgroup's id, or 0 if it is to stay. */
struct pc_member_key {
	__u64 session;
	struct pc_addr addr;
	__u64 number;
	__u64 role;
};
PC_ASSERT_SIZE(struct pc_member_key, 40);

struct pc_name_key {
	__u64 session;
	struct pc_name name;
};

/*
 * A grant says that a name led to an address; the name's rules are asked again at each connect.
 * The first few names have a slot each, since the next policy may treat them differently. After
 * those, names whose chains have one shape share a slot, so a crowd on one address takes one more.
 */
struct pc_grant_key {
	__u64 session;
	struct pc_addr addr;
	__u64 slot;
};

struct pc_grant {
	__u64 learned, expires; /* CLOCK_BOOTTIME */
	__u64 shape;
	struct pc_name name;
};
PC_ASSERT_SIZE(struct pc_grant, 280);

/* A file as the kernel knows it. stat(2) can report other numbers on btrfs and overlayfs. */
struct pc_inode {
	__u64 ino;
	__u32 dev;
	__u32 generation;
};

/* Keys whatever a session has by number or by digest. */
struct pc_id_key {
	__u64 session;
	__u64 id;
};

/* Volume roots, whose __u32 value is the root's number from 1; secrets; unix sockets left open. */
struct pc_inode_key {
	__u64 session;
	struct pc_inode inode;
};
PC_ASSERT_SIZE(struct pc_inode_key, 24);

/* Context of the program that tells how the kernel knows an open file. */
struct pc_identify {
	struct pc_traced_fs fs; /* given, like `fd` */
	__s32 fd;
	__u32 thread; /* the caller, in the first pid namespace */
	struct pc_inode inode;
	struct pc_inode_stat stat;
	__u8 uuid[16]; /* of the filesystem */
};

/* Context of the program that cuts a session off, or else gives its next number. */
struct pc_control {
	__u64 session;
	__u64 seq;
	__u64 cut;
};

/* The vfs functions whose signatures differ by kernel. The loader reads them from BTF. */
enum pc_vfs_call {
	PC_VFS_CREATE,
	PC_VFS_MKNOD,
	PC_VFS_MKDIR,
	PC_VFS_SYMLINK,
	PC_VFS_LINK,
	PC_VFS_UNLINK,
	PC_VFS_RMDIR,
	PC_VFS_CALLS,
};

#define PC_VFS_RETURNS_DENTRY 0xff
