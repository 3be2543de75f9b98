/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Many DNS questions at once, from a process's network namespace, with no name service module
 * loaded.
 */
#pragma once

#include "base/address.h"

struct pc_dns_query {
	char *name;
	uint16_t type; /* A, AAAA or PTR */

	bool answered;
	pc_addrs addresses;
	char *target; /* of a PTR record */
};

typedef PC_VEC(struct pc_dns_query) pc_dns_queries;

/* Asks each resolver in turn what is still unanswered. Returns how many remain so. */
int pc_dns_queries_ask(pc_dns_queries *lookups, pid_t pid, const pc_addrs *resolvers);
void pc_dns_queries_clear(pc_dns_queries *lookups);

/* The name to ask for the PTR record of @addr. */
char *pc_dns_reverse_name(const struct pc_addr *addr);
