/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Addresses and host names, as both sides hold them. */
#pragma once

#include <asm/byteorder.h>
#include <linux/types.h>
#include <stdbool.h>

#define PC_ASSERT_SIZE(type, size) _Static_assert(sizeof(type) == (size), #type " changed size")

#define PC_NAME_MAX 253
#define PC_NAME_PART_MAX 63
#define PC_DNS_PORT 53

/* A set of transport protocols. */
enum pc_proto {
	PC_TCP = 1,
	PC_UDP = 2,
};

/* An IPv6 address in network order. IPv4 is mapped into it. */
struct pc_addr {
	union {
		__u8 bytes[16];
		__u32 words[4];
	};
};

struct pc_endpoint {
	struct pc_addr addr;
	__u32 port; /* host order */
};
PC_ASSERT_SIZE(struct pc_endpoint, 20);

/* Dotted, in lower case, without a final dot. Padded with zeros, so that it can be a map key. */
struct pc_name {
	union {
		struct {
			char text[255];
			__u8 len;
		};
		__u8 bytes[256];
		__u64 words[32];
	};
};
PC_ASSERT_SIZE(struct pc_name, 256);

static inline struct pc_addr pc_addr_from_v4(__be32 v4)
{
	return (struct pc_addr){ .words = { 0, 0, __constant_htonl(0xffff), v4 } };
}

static inline bool pc_addr_is_v4(const struct pc_addr *a)
{
	return !(a->words[0] | a->words[1] | (a->words[2] ^ __constant_htonl(0xffff)));
}

static inline bool pc_addr_equal(const struct pc_addr *a, const struct pc_addr *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
		 (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

static inline bool pc_endpoint_equal(const struct pc_endpoint *a, const struct pc_endpoint *b)
{
	return a->port == b->port && pc_addr_equal(&a->addr, &b->addr);
}

static inline bool pc_addr_is_unspecified(const struct pc_addr *a)
{
	return !a->words[3] && (pc_addr_is_v4(a) || !(a->words[0] | a->words[1] | a->words[2]));
}

static inline bool pc_addr_is_loopback(const struct pc_addr *a)
{
	if (pc_addr_is_v4(a))
		return a->bytes[12] == 127;
	return !(a->words[0] | a->words[1] | a->words[2]) && a->words[3] == __constant_htonl(1);
}

/* 127.0.0.1 or ::1, which `localhost` and the names below it stand for. */
static inline bool pc_addr_is_localhost(const struct pc_addr *a)
{
	return pc_addr_is_v4(a) ? a->words[3] == __constant_htonl(0x7f000001) :
				  pc_addr_is_loopback(a);
}

/* Linux delivers what is sent to 0.0.0.0 or :: over loopback, so that is where it is judged. */
static inline void pc_addr_resolve_unspecified(struct pc_addr *a)
{
	if (pc_addr_is_unspecified(a))
		a->words[3] = pc_addr_is_v4(a) ? __constant_htonl(0x7f000001) : __constant_htonl(1);
}

/* Loopback, link-local, multicast, broadcast or unspecified: what no answer can grant. */
static inline bool pc_addr_is_special(const struct pc_addr *a)
{
	const __u8 *b = a->bytes;

	if (pc_addr_is_v4(a))
		return b[12] == 0 || b[12] == 127 || (b[12] == 169 && b[13] == 254) ||
		       (b[12] & 0xf0) == 224 || a->words[3] == 0xffffffff;
	return !(a->words[0] | a->words[1] | a->words[2]) || b[0] == 0xff ||
	       (b[0] == 0xfe && (b[1] & 0xc0) == 0x80);
}
