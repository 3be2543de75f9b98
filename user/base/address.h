/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* pc_addr to and from text and socket addresses. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "pc/net.h"

/* Returned by value, so it can stand in an argument list. */
struct pc_addr_text {
	char text[INET6_ADDRSTRLEN];
};

union pc_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

typedef PC_VEC(struct pc_addr) pc_addrs;

/* Sets no message. */
bool pc_addr_parse(const char *text, struct pc_addr *addr);
struct pc_addr_text pc_addr_format(const struct pc_addr *addr);
json_t *pc_addrs_to_json(const pc_addrs *addrs);
bool pc_addrs_contain(const pc_addrs *addrs, const struct pc_addr *addr);

/* Clears all but the first @bits of 128. */
struct pc_addr pc_addr_mask(const struct pc_addr *addr, unsigned int bits);

bool pc_addr_from_sockaddr(const struct sockaddr *from, struct pc_addr *addr);
socklen_t pc_endpoint_to_sockaddr(const struct pc_endpoint *endpoint, union pc_sockaddr *to);

/* host:port, with brackets around an IPv6 address. */
char *pc_host_port(const char *host, unsigned int port);
