/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the kernel and a session's gateway say to each other. The gateway has no privileges and no
 * map. It runs the two programs whose contexts are defined here, and they act only for the session
 * that its token belongs to. A gateway outlives an upgrade, so this is a released format too.
 */
#pragma once

#include "pc/label.h"
#include "pc/task_info.h"

/* A session has a gateway in each of its network namespaces. */
struct pc_gateway_key {
	__u64 session;
	__u64 netns;
};

/* It listens on 127.0.0.1 and ::1. */
struct pc_gateway {
	__u64 token;
	__u64 listener4, listener6; /* cookies; while it is dead, anyone could take its port */
	__u64 port;
};
PC_ASSERT_SIZE(struct pc_gateway, 32);

/* The value is the id of the session whose gateway listens there. */
struct pc_gateway_port {
	__u64 netns;
	__u64 port;
};

struct pc_steered_key {
	struct pc_gateway_key gateway;
	struct pc_endpoint client;
	__u32 pad;
};

/* A connection on its way to the gateway. */
struct pc_steered {
	__u64 socket;
	struct pc_endpoint peer; /* where the process meant it to go */
	__u32 rule;
	__u16 generation;
	bool by_name; /* each name that is asked for on it needs a rule of its own */
	bool is_proxy;
	struct pc_name name; /* that led to the peer */
	struct pc_task_info task;
};

struct pc_gateway_id {
	struct pc_gateway_key key;
	__u64 token;
};

enum pc_gateway_op {
	PC_GATEWAY_ACCEPT,	 /* gives the `connection` of the client at `endpoint`, once */
	PC_GATEWAY_JUDGE,	 /* gives the `verdict` on `name` and `port` */
	PC_GATEWAY_NEXT_ADDRESS, /* gives in `endpoint` another that `name` has led to */
	PC_GATEWAY_REPORT,	 /* makes a `request` event */
	PC_GATEWAY_DECIDED,	 /* the same for a `control` event on a held request */
};

struct pc_gateway_verdict {
	__u32 rule;
	__u16 generation;
	__u8 verdict; /* a pc_verdict */
	__u8 reason;
	bool audit; /* the session's mode */
	bool is_inspected;
	bool has_led; /* the name has led to the connection's peer */
	__u8 taint;   /* a pc_taint */
};

/* The detail of a `request` event is these strings, each with its NUL. */
enum pc_request_text {
	PC_REQUEST_METHOD,
	PC_REQUEST_VERSION,
	PC_REQUEST_STATUS,
	PC_REQUEST_RULE,
	PC_REQUEST_CAUSE,
	PC_REQUEST_CREDENTIAL,
	PC_REQUEST_APPROVAL,
	PC_REQUEST_APPROVAL_ID,
	PC_REQUEST_DECIDED_BY,
	PC_REQUEST_PATH,
	PC_REQUEST_QUERY,
	PC_REQUEST_TEXTS,
};

/* The program returns 0 or an errno. A caller may leave out what it does not use of `detail`. */
struct pc_gateway_call {
	struct pc_gateway_id id;
	__u32 op;
	__u32 port;
	__u64 cursor; /* 0 for the first address */
	__u64 sent, received;
	struct pc_endpoint endpoint;
	struct pc_gateway_verdict verdict;
	struct pc_name name; /* a verdict completes one that is short for the connection's */
	struct pc_steered connection;
	__u32 detail_len;
	bool detail_is_cut;
	char detail[PC_PART_MAX];
};

/*
 * What lies behind a URL is labelled as files are. A server is a filesystem, and the hash of a path
 * takes the place of an inode's number. Each path has these objects, told apart by `generation`.
 */
enum pc_url_object {
	PC_URL_OF_CONTENT,
	PC_URL_OF_TREE,	      /* writers of whatever is below it, as after a MOVE */
	PC_URL_OF_NAMES,      /* the names in it, kept as a directory's are */
	PC_URL_OF_DEEP_NAMES, /* and those at any depth */
	PC_URL_OBJECTS,
};

/* A name has a further entry for each slot of its content whose writer is not the name's. */
#define PC_URL_NAME_SLOT(hash) ((hash) | PC_SLOT_OF_NAME)
#define PC_URL_CHANGE_SLOT(hash, slot) PC_URL_NAME_SLOT(~(hash) + (slot))

/* The key's id in the table of filesystems, for the server of a volume. No device has this bit. */
#define PC_URL_SERVER_OF(root) (1ULL << 32 | (root))

#define PC_URL_LEVELS 64

/* The hashes of a path and of each directory above it, from the server's top. */
struct pc_url_path {
	__u64 hashes[PC_URL_LEVELS];
	__u64 depth; /* the index of the path's own */
};

enum pc_url_op {
	PC_URL_READ,	/* judges the writers of what an answer holds */
	PC_URL_PREPARE, /* permits a change, and labels it before it is forwarded */
	PC_URL_FINISH,	/* settles those labels, and reports the change */
};

enum pc_url_flag {
	PC_URL_DIRECTORY = 1 << 0,
	PC_URL_LISTS = 1 << 1, /* if it is a directory, the answer has the names in it */
	PC_URL_LISTS_DEEP = 1 << 2,
	PC_URL_NAMES = 1 << 3, /* it may create the name, and the directories above */
	PC_URL_WRITES = 1 << 4,
	PC_URL_WRITES_TREE = 1 << 5,
	PC_URL_CARRIES = 1 << 6, /* what it writes comes from `source` */
	PC_URL_REMOVES = 1 << 7,
	PC_URL_IF_NEW = 1 << 8,	      /* it changes nothing if the name has a label */
	PC_URL_QUIET = 1 << 9,	      /* it makes no event unless it is refused */
	PC_URL_IF_LABELLED = 1 << 10, /* a read that may not have taken place */
	PC_URL_UPSTREAM = 1 << 11,    /* a read of what the server may have fetched itself */

	/* What the server's answer says. With none of these, it may have done any part. */
	PC_URL_FAILED = 1 << 12,
	PC_URL_WHOLE = 1 << 13, /* nothing is left of what was there */

	PC_URL_KNOWN_TO_FLEET = 1 << 14, /* all of it is from sessions, on whichever nodes */
	PC_URL_WITHOUT_FLEET = 1 << 15,	 /* the node is in a fleet, which could not be asked */

	/* Not behind a URL: the target's first hash is the id of a file that has been read. */
	PC_URL_LATE = 1 << 16,
};

/* What other nodes have done to the target of a read. */
struct pc_url_fleet {
	__u64 writers; /* the address of so many pc_labels, in the caller's memory */
	__u64 count;
	__u64 replaced; /* nothing is left from before this; or 0 */
};

struct pc_url_request {
	struct pc_gateway_id id;
	__u64 since;	/* CLOCK_TAI, before the request went on */
	__u64 modified; /* the answer says that what it holds is no older than this; or 0 */
	__u32 op, flags;
	__u32 root;
	__u32 top;	/* the depth of the volume */
	__u16 event_op; /* a pc_file_op, or for a read a pc_consume_op */
	__u16 generation;
	__u16 path_len, from_len;
	__u32 ignored_by; /* set by the program, for the target's name */
	struct pc_url_fleet fleet;
	struct pc_url_path target, source;
};

/*
 * The program returns 0, or EPERM for a denial, ENOENT for a miss, EEXIST under PC_URL_IF_NEW, and
 * ENOSPC if there is no room for a label.
 */
struct pc_url_call {
	struct pc_url_request request;
	struct pc_task_info task;
	char text[2 * PC_PART_MAX]; /* the path in the volume, and then where it was moved from */
};
