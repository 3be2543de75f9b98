/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the network programs keep, in a workspace, with each socket and in maps of their own. */
#pragma once

#include "core/compat.h"
#include "parse/dns.h"
#include "parse/stream.h"
#include "pc/gateway.h"
#include "pc/quota.h"
#include "pc/tables.h"

/* What is read of a connection's payload. */
enum pc_inspect {
	PC_INSPECT_NOTHING,
	PC_INSPECT_DNS,
	PC_INSPECT_SERVER_NAME,
	PC_INSPECT_PROXY,
	PC_INSPECT_WATCH, /* any name will do, except that of an inspected host */
};

enum pc_need {
	PC_NEEDS_GATEWAY = 1,
	PC_NEEDS_REJUDGING = 2, /* it rests on a rule that will expire */
};

struct pc_decision {
	__u32 rule;
	__u8 reason;
	bool allowed;
	__u8 inspect;
	bool metered;
	bool kept;	  /* by a tainted session */
	__u8 needs;	  /* of pc_need */
	__u16 generation; /* of the policy that made it */
};
PC_ASSERT_SIZE(struct pc_decision, 12);

struct pc_socket {
	__u64 session, cookie, netns;
	__u64 sent, received;
	struct pc_endpoint peer; /* the destination last named, before NAT */
	struct pc_endpoint local;
	/* UDP: the destination last reported. TCP: the peer after a balancer. */
	struct pc_endpoint announced;
	struct pc_decision decision; /* on peer */
	__u32 sent_seq;		     /* TCP: the first byte that has not left yet */
	__u32 checked_seq;	     /* TCP: the first byte that has not been read yet */
	__s32 questions;
	__u32 target_port;
	__u32 taint; /* of the session, when `decision` was made */

	/* Threads send on a UDP socket with no lock, so these are whole bytes that are only set. */
	bool dns; /* it has named port 53, and may send nothing but questions from then on */
	bool named_other;   /* it has named another port */
	bool named_several; /* so `peer` and `decision` may change under a reader */
	bool began;	    /* it has named a destination by a rule */
	bool freebind;	    /* it may choose any source address */
	bool named_denied;  /* it has named a destination that is not allowed */

	bool judged; /* TCP: a connect hook has seen peer */
	bool syn_sent;
	bool open;	/* a flow is being counted */
	bool inbound;	/* the peer began it */
	bool refused;	/* TCP: a denial sticks; only a reset may leave */
	bool tunnel;	/* the proxy has accepted a CONNECT */
	bool switched;	/* the server has agreed to an upgrade */
	bool names_off; /* the proxy's target needs no check of server names */
	bool name_seen; /* `name` is from the payload */

	bool exempt;	  /* a job's owner made it */
	bool preexisting; /* its connection is older than the session, and is not counted */
	bool unjudged;	  /* and has yet to send */
	bool steered;	  /* it has gone to the gateway, and not to `peer` */

	struct pc_task_info task;
	struct pc_name name; /* what led to peer, or the server name last seen */
	struct pc_stream stream;
};

/* One direction of DNS over TCP, where each message follows its 16-bit length. */
struct pc_dns_frame {
	__u32 have; /* the length's two bytes included */
	__u32 length;
};

#define PC_DNS_COPY_MAX 512

/* On 7.3, socket storage holds no value of 8 KiB or more. */
struct pc_dns_stream {
	__u64 reading; /* a lock on `in` */
	struct pc_dns_frame out, in;
	__u32 in_seq;
	__u8 question[PC_DNS_QUESTION_MAX + PC_DNS_COPY_MAX];
};

/* So an answer gathers here, for as long as it is incomplete. The key's id is the socket. */
struct pc_dns_gathered {
	__u8 bytes[PC_DNS_MESSAGE_MAX + PC_DNS_COPY_MAX];
};

struct pc_question_key {
	__u64 session, socket;
	__u32 id, qtype;
	struct pc_name name;
};

struct pc_question {
	__u64 asked;
	struct pc_endpoint resolver;
	struct pc_decision decision;
	__u32 shape;
	__u16 proto;
	bool reported;		/* with an error for an answer */
	struct pc_name granter; /* the name whose rules the answer falls under; empty: none */
};

/* Someone who sent a datagram to a socket, and may be answered. */
struct pc_caller_key {
	__u64 session, socket;
	struct pc_endpoint from;
	__u32 is_resolver; /* a question to a resolver really went there */
};

/* Entries of the queues. `queued` is when one last joined its queue. */
struct pc_queued_grant {
	__u64 queued;
	struct pc_addr addr;
};

struct pc_queued_alias {
	__u64 queued;
	struct pc_name_key key;
};

struct pc_queued_caller {
	__u64 queued;
	struct pc_caller_key key;
};

struct pc_queued_question {
	struct pc_question_key key;
	struct pc_process process;
};

/* What one packet adds to a table. */
struct pc_learning {
	__u32 quota;
	__u32 count, excess; /* all new entries, and those of them that call for an eviction */
};

/* For adding to a queue where the stack has no room. */
struct pc_queuing {
	struct pc_id_key place;
	__u64 oldest; /* of the grants for one address */
	__u32 oldest_slot, last_slot;
	union {
		struct pc_queued_grant grant;
		struct pc_queued_alias alias;
		struct pc_queued_question question;
	};
};

struct pc_packet {
	struct pc_endpoint from, to;
	__u32 payload, len; /* offset and length */
	__u32 seq;	    /* of the first byte of payload */
	__u8 proto;
	bool has_options;
	bool syn, ack, rst, urg;
};

/* What reading a segment's payload came to. */
enum pc_scan {
	PC_SCAN_PASS,
	PC_SCAN_HOLD,  /* drop it for now; TCP sends it again, with whatever was written since */
	PC_SCAN_PAUSE, /* the same, in audit mode too: there is no time to read all of it now */
	PC_SCAN_DENY,  /* reported */
};

#define PC_SEARCH_CUTS 8

struct pc_match {
	struct pc_node_key key;
	__u32 part_len;
	__u32 chain;
	__u32 search_step;
	bool step_is_kept;
	bool is_own_name;
	bool has_node;	   /* the whole name has one */
	bool has_partials; /* the node at key.parent does */
	bool at_first_part;
	__u8 cut_count;
	__u8 cuts[PC_SEARCH_CUTS]; /* lengths of the name without each search domain that ends it */
};

struct pc_dns_work {
	struct pc_dns_message message;
	struct pc_dns_record record;
	struct pc_question_key key;
	struct pc_question question;
	struct pc_name counted;	    /* what the question counts as in a budget of names */
	struct pc_name chased;	    /* where the answer's CNAMEs have led so far */
	struct pc_decision verdict; /* on the question, while a part of its name is judged */
	__u32 at, left;
	__u32 param_at, hint_end, hint_size;
};
