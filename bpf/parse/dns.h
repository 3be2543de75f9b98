/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * DNS messages (RFC 1035, RFC 6891).
 *
 * Questions are read strictly, since every free bit in one is a way out: one question of class IN,
 * no compression, at most one OPT record with known options, and nothing after it. Answers come
 * from a trusted resolver and are read as far as they make sense.
 */
#pragma once

#include "parse/base.h"

#define PC_DNS_MESSAGE_MAX 16384 /* as far as a compression pointer reaches */
#define PC_DNS_QUESTION_MAX 512
#define PC_DNS_HEADER 12

enum pc_dns_type {
	PC_DNS_A = 1,
	PC_DNS_CNAME = 5,
	PC_DNS_PTR = 12,
	PC_DNS_TXT = 16,
	PC_DNS_AAAA = 28,
	PC_DNS_SRV = 33,
	PC_DNS_OPT = 41,
	PC_DNS_SVCB = 64,
	PC_DNS_HTTPS = 65,
};

enum pc_dns_header_field {
	PC_DNS_ID = 0,
	PC_DNS_FLAGS = 2,
	PC_DNS_QDCOUNT = 4,
	PC_DNS_ANCOUNT = 6,
	PC_DNS_NSCOUNT = 8,
	PC_DNS_ARCOUNT = 10,
};

#define PC_DNS_FLAG_QR 0x8000
#define PC_DNS_FLAGS_OF_QUESTION 0x0130 /* RD, AD, CD */
#define PC_DNS_RCODE 0x000f
#define PC_DNS_NXDOMAIN 3
#define PC_DNS_CLASS_IN 1

enum pc_edns_option {
	PC_EDNS_NSID = 3,
	PC_EDNS_COOKIE = 10,
	PC_EDNS_KEEPALIVE = 11,
	PC_EDNS_PADDING = 12,
};

#define PC_EDNS_FLAG_DO 0x8000

struct pc_dns_message {
	__u8 bytes[PC_DNS_MESSAGE_MAX];
	__u32 len;

	/* Loop state is kept here, not on the stack, so that the verifier tracks none of it. */
	__u32 at;
	__u32 part_left;
	__u32 name_end; /* the offset after the last name read */
	__u32 name_steps;
	bool name_done;
	bool name_odd; /* it was compressed, or holds bytes that no host name does */
	bool options_bad;
	__u32 options_seen;
	__u32 padding_left;
};

struct pc_dns_record {
	struct pc_name owner;
	__u32 type;
	__u32 ttl;
	__u32 data, end;
};

static __always_inline __u8 pc_dns_u8(const struct pc_dns_message *m, __u32 at)
{
	return m->bytes[pc_index(at, PC_DNS_MESSAGE_MAX)];
}

static __always_inline __u32 pc_dns_u16(const struct pc_dns_message *m, __u32 at)
{
	return pc_dns_u8(m, at) << 8 | pc_dns_u8(m, at + 1);
}

static __always_inline __u32 pc_dns_u32(const struct pc_dns_message *m, __u32 at)
{
	return pc_dns_u16(m, at) << 16 | pc_dns_u16(m, at + 2);
}

/* Returns the offset after the name at @at, or 0 if there is none. */
__u32 pc_dns_read_name(struct pc_dns_message *m, __u32 at, struct pc_name *name);

/* Reads the question that follows the header. Returns the offset after it, or 0. */
static __always_inline __u32 pc_dns_read_question(struct pc_dns_message *m, struct pc_name *name,
						  __u16 *qtype)
{
	__u32 at = pc_dns_read_name(m, PC_DNS_HEADER, name);

	*qtype = 0;
	if (!at || at + 4 > m->len)
		return 0;
	*qtype = pc_dns_u16(m, at);
	if (pc_dns_u16(m, PC_DNS_QDCOUNT) != 1 || pc_dns_u16(m, at + 2) != PC_DNS_CLASS_IN)
		return 0;
	return at + 4;
}

/* Whether the message is a question and nothing else. Call it right after pc_dns_read_question. */
bool pc_dns_is_plain_question(struct pc_dns_message *m, __u32 at);

/* Reads the resource record at @at. Records of other classes get type 0. */
static __always_inline bool pc_dns_read_record(struct pc_dns_message *m, __u32 at,
					       struct pc_dns_record *rr)
{
	at = pc_dns_read_name(m, at, &rr->owner);
	if (!at)
		return false;
	rr->type = pc_dns_u16(m, at + 2) == PC_DNS_CLASS_IN ? pc_dns_u16(m, at) : 0;
	rr->ttl = pc_dns_u32(m, at + 4);
	rr->data = at + 10;
	rr->end = rr->data + pc_dns_u16(m, at + 8);
	return rr->end <= m->len;
}

/* Reads an address of @size 4 or 16. */
static __always_inline void pc_dns_read_addr(const struct pc_dns_message *m, __u32 at, __u32 size,
					     struct pc_addr *addr)
{
	if (size == 4) {
		*addr = pc_addr_from_v4(__constant_htonl(pc_dns_u32(m, at)));
		return;
	}
	for (int i = 0; i < 16; i++)
		addr->bytes[i] = pc_dns_u8(m, at + i);
}
