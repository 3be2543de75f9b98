/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A record in the ring buffer. */
#pragma once

#include "pc/volume.h"

#define PC_EXE_MAX 512
#define PC_PART_MAX 4096

/* Each has a row in user/events/types.c. */
enum pc_event_type {
	PC_EVENT_EXEC,
	PC_EVENT_DNS,
	PC_EVENT_CONNECT,
	PC_EVENT_FLOW,
	PC_EVENT_SERVER_NAME,
	PC_EVENT_FILE,
	PC_EVENT_LOST,
	PC_EVENT_FOREIGN,
	PC_EVENT_CONSUME,
	PC_EVENT_SECRET,
	PC_EVENT_TAINT,
	PC_EVENT_SESSION_START,
	PC_EVENT_SESSION_END,
	PC_EVENT_CONTROL,
	PC_EVENT_POLICY,
	PC_EVENT_CONTAINER,
	PC_EVENT_REQUEST,
	PC_EVENT_ESCAPE,
	PC_EVENT_TYPES,
};

enum pc_verdict {
	PC_VERDICT_ALLOW,
	PC_VERDICT_DENY,
	PC_VERDICT_AUDIT,
};

enum pc_reason {
	PC_REASON_NONE,
	PC_REASON_RULE,
	PC_REASON_NO_RULE,
	PC_REASON_EXPIRED,
	PC_REASON_SPECIAL_ADDRESS,
	PC_REASON_RESOLVER,
	PC_REASON_NOT_RESOLVER,
	PC_REASON_RECORD_TYPE,
	PC_REASON_SEARCH,
	PC_REASON_BAD_QUESTION,
	PC_REASON_TOO_MANY_QUESTIONS,
	PC_REASON_MAX_NAMES,
	PC_REASON_MAX_UPLOAD,
	PC_REASON_LOOPBACK_ALLOW,
	PC_REASON_LOOPBACK_DENY,
	PC_REASON_LOOPBACK_OWN,
	PC_REASON_LOOPBACK_FOREIGN,
	PC_REASON_NO_LISTENER,
	PC_REASON_INBOUND,
	PC_REASON_PROTOCOL,
	PC_REASON_MPTCP,
	PC_REASON_IP_OPTIONS,
	PC_REASON_FORGED_SOURCE,
	PC_REASON_NO_SERVER_NAME,
	PC_REASON_BAD_REQUEST,
	PC_REASON_NOT_WEB,
	PC_REASON_ZERO_COPY,
	PC_REASON_HELPER_SOCKET,
	PC_REASON_TAINTED,
	PC_REASON_CUT_OFF,
	PC_REASON_WRITE_DENY,
	PC_REASON_LINK_OUT,
	PC_REASON_LABELS_FULL,
	PC_REASON_OWN_GROUP,
	PC_REASON_TRUSTED,
	PC_REASON_IGNORED,
	PC_REASON_UNTRUSTED,
	PC_REASON_TAINTED_WRITER,
	PC_REASON_DISTRUSTED,
	PC_REASON_UNKNOWN_WRITER,
	PC_REASON_UNKNOWN_TRUSTED,
	PC_REASON_UNRECORDED,
	PC_REASON_SECRET,
	PC_REASON_UNWATCHED,
	PC_REASON_CONTAINER,
	PC_REASON_UNREAD_PROXY,
	PC_REASON_ANSWERS_FULL,
	PC_REASON_OWN_NAME,
	PC_REASON_LOCALHOST,
	PC_REASON_REVERSE_LOOKUP,
	PC_REASON_SERVICE_CONFIG,
	PC_REASON_LONG_ANSWER,
	PC_REASON_TRUSTS_NOBODY,
	PC_REASON_EXECUTED,
	PC_REASON_REDIRECTS_PATH,
	PC_REASON_AROUND_MOUNT,
	PC_REASON_NOT_STEERED,
	PC_REASON_GATEWAY_DOWN,
	PC_REASON_GATEWAY_LIMIT,
	PC_REASON_REQUEST_RULE,
	PC_REASON_NO_REQUEST_RULE,
	PC_REASON_AMBIGUOUS_REQUEST,
	PC_REASON_WRONG_HOST,
	PC_REASON_UPGRADE,
	PC_REASON_CLIENT_HANDSHAKE,
	PC_REASON_SERVER_CERTIFICATE,
	PC_REASON_NO_ANSWER,
	PC_REASON_VOLUME,
	PC_REASON_APPROVED,
	PC_REASON_NOT_APPROVED,
	PC_REASON_NEEDS_APPROVAL,
	PC_REASON_STRAY_CREDENTIAL,
	PC_REASON_CREDENTIAL_WITHHELD,
	PC_REASON_NO_CREDENTIAL,
	PC_REASON_LEFT_SESSION,
	PC_REASON_LOCKED_DOWN,
	PC_REASON_NO_FLEET,
	PC_REASONS,
};

/* What can be done to a whole session. */
enum pc_intervention {
	PC_INTERVENE_ISOLATE,
	PC_INTERVENE_FREEZE,
	PC_INTERVENE_KILL,
	PC_INTERVENE_THAW,
};

/* The keys under a policy's `respond`. */
enum pc_trigger_kind {
	PC_TRIGGER_ON_ALERT,
	PC_TRIGGER_ON_DENIALS,
	PC_TRIGGER_KINDS,
};

enum pc_file_op {
	PC_OP_CREATE,
	PC_OP_WRITE,
	PC_OP_TRUNCATE,
	PC_OP_MKDIR,
	PC_OP_RENAME,
	PC_OP_LINK,
	PC_OP_SYMLINK,
	PC_OP_UNLINK,
	PC_OP_RMDIR,
	PC_OP_ATTR,
	PC_FILE_OPS,
};

enum pc_consume_op {
	PC_CONSUME_READ,
	PC_CONSUME_EXEC,
	PC_CONSUME_LIST,
	PC_CONSUME_LINK,
	PC_CONSUME_READLINK,
	PC_CONSUME_GETXATTR,
};

/* The parts of variable length, which follow the fixed part in this order. */
enum pc_part {
	PC_PART_EXE,
	PC_PART_SUBJECT, /* a name, a path or argv */
	PC_PART_DETAIL,	 /* the answers' addresses, a question's header, or a rename's source */
	PC_PARTS,
};

#define PC_EVENT_CUT(part) (1 << (part))

enum pc_event_flag {
	PC_EVENT_EXE_CUT = PC_EVENT_CUT(PC_PART_EXE),
	PC_EVENT_SUBJECT_CUT = PC_EVENT_CUT(PC_PART_SUBJECT),
	PC_EVENT_DETAIL_CUT = PC_EVENT_CUT(PC_PART_DETAIL),
	PC_EVENT_INBOUND = 1 << 3,
	PC_EVENT_PROXIED = 1 << 4,
	PC_EVENT_UNANSWERED = 1 << 5,
	PC_EVENT_MOVED_IN = 1 << 6,
	PC_EVENT_MOVED_OUT = 1 << 7,
	PC_EVENT_RESET = 1 << 8,   /* a live connection was refused: the collector should end it */
	PC_EVENT_REPLY = 1 << 9,   /* the detail is a dropped question or its header, to answer */
	PC_EVENT_KILL = 1 << 10,   /* the collector should end the session */
	PC_EVENT_URGENT = 1 << 11, /* one of a few in a session's life, so it is not rationed */
	PC_EVENT_AUDIT = 1 << 12,  /* the response had no effect */
	PC_EVENT_DIRECTORY = 1 << 13,
	PC_EVENT_OUTSIDE = 1 << 14, /* the path is from the filesystem's root */
	PC_EVENT_CHANGED_OUTSIDE = 1 << 15,
	PC_EVENT_MAY_CREATE = PC_EVENT_CHANGED_OUTSIDE, /* in a write behind a URL */
	PC_EVENT_DEEP = PC_EVENT_MOVED_IN,		/* in a read: it lists names at any depth */
};

/* pc_event_net.proto for a unix socket; otherwise it is an IP protocol number. */
#define PC_PROTO_UNIX 0x100
#define PC_PROTO_RAW 0x200 /* added for SOCK_RAW */

struct pc_process {
	__u32 pid, ppid, uid;
	char comm[16];
};

struct pc_event_net {
	__u64 netns, socket; /* cookies */
	__u64 sent, received;
	struct pc_endpoint peer; /* as the process named it */
	struct pc_endpoint wire; /* of a question, after NAT; of TCP, the socket's own peer */
	struct pc_endpoint local;
	__u16 proto;
	__u16 target_port; /* asked of a proxy */
	__u16 qtype;
	__u16 rcode;
	__u32 child_cgroup; /* set in events of every type; see pc_task_info */
};

struct pc_event_file {
	__u64 object;
	__u64 writer;  /* 0: not known */
	__u64 written; /* CLOCK_TAI */
	__u32 root;    /* or a secret's number. 0: the path was too deep to follow to one */
	__u16 op;      /* a pc_file_op for `file`, and else a pc_consume_op */
	__u16 response;
};

/* A trigger has fired. */
struct pc_event_control {
	__u32 trigger, action;
	__u32 after; /* so many alerts or denials */
};

enum pc_event_fleet {
	PC_EVENT_LATE = 1,	/* the writer was found after the read */
	PC_EVENT_WITHOUT_FLEET, /* it is unrecorded because the fleet could not be asked */
};

struct pc_event {
	__u64 session;
	__u64 seq;
	__u64 time; /* CLOCK_TAI */
	struct pc_process process;
	__u32 rule;
	__u16 flags;
	__u8 type;
	__u8 verdict;
	__u8 reason;
	bool preexisting;  /* the socket is older than the session */
	__u16 generation;  /* of the policy that `rule` and `root` are numbers in */
	bool many_writers; /* a read tells of one writer for all of its group */
	__u8 fleet;	   /* a pc_event_fleet, or 0 */
	__u16 len[PC_PARTS];
	union {
		struct pc_event_net net;
		struct pc_event_file file;
		struct pc_event_control control;
		__u64 lost;
	};
};
PC_ASSERT_SIZE(struct pc_event, 176);

/* A question that libraries ask of their own accord; see bpf/net/dns_routine.bpf.c. */
static inline bool pc_reason_is_routine(enum pc_reason reason)
{
	return reason >= PC_REASON_OWN_NAME && reason <= PC_REASON_SERVICE_CONFIG;
}

/* Its sender is not told that it was dropped, and waits for the collector's answer. */
static inline bool pc_reason_is_answered(enum pc_reason reason)
{
	return reason == PC_REASON_LOCALHOST || reason == PC_REASON_SERVICE_CONFIG;
}

/* A denial that ordinary programs provoke and get over. */
static inline bool pc_reason_is_harmless(enum pc_reason reason)
{
	return reason == PC_REASON_NO_LISTENER || reason == PC_REASON_MPTCP ||
	       reason == PC_REASON_LINK_OUT || pc_reason_is_routine(reason);
}

/* Such a `control` event is about a held request, and has `net` as that request's event has. */
static inline bool pc_event_is_decision(const struct pc_event *event)
{
	return event->type == PC_EVENT_CONTROL && event->reason != PC_REASON_NONE;
}

/* Whether a person should look at it. The collector's findings are alerts too. */
static inline bool pc_event_is_alert(const struct pc_event *event)
{
	switch (event->type) {
	case PC_EVENT_FOREIGN:
	case PC_EVENT_SECRET:
		return event->file.response != PC_RESPOND_LOG &&
		       event->file.response != PC_RESPOND_MISS;
	case PC_EVENT_LOST:
	case PC_EVENT_TAINT:
	case PC_EVENT_ESCAPE:
		return true;
	case PC_EVENT_CONTROL:
		return !pc_event_is_decision(event);
	default:
		return event->reason == PC_REASON_LABELS_FULL ||
		       event->reason == PC_REASON_ANSWERS_FULL ||
		       event->reason == PC_REASON_LONG_ANSWER ||
		       event->reason == PC_REASON_REDIRECTS_PATH ||
		       event->reason == PC_REASON_CREDENTIAL_WITHHELD ||
		       (event->type == PC_EVENT_FILE && !event->file.root) ||
		       (event->verdict != PC_VERDICT_ALLOW &&
			!pc_reason_is_harmless(event->reason));
	}
}
