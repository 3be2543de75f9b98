/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Many DNS questions at once, from a process's network namespace, with no name service module
 * loaded.
 */
#pragma once

#include "base/address.h"

struct pc_lookup {
	char *name;
	uint16_t type; /* A, AAAA or PTR */

	bool answered;
	pc_addrs addresses;
	char *target; /* of a PTR record */
};

typedef PC_VEC(struct pc_lookup) pc_lookups;

/* Asks each resolver in turn what is still unanswered. Returns how many remain so. */
int pc_lookups_ask(pc_lookups *lookups, pid_t pid, const pc_addrs *resolvers);
void pc_lookups_clear(pc_lookups *lookups);

/* The name to ask for the PTR record of @addr. */
char *pc_lookup_reverse_name(const struct pc_addr *addr);
