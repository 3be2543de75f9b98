/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * IP literals where a host name may stand. Only the canonical forms are read: 0x7f.1 and its kin
 * stay names, which no rule can match.
 */
#pragma once

#include "parse/base.h"

struct pc_literal {
	struct pc_addr addr;
	__u8 bytes[16];
	__u32 count; /* bytes read */
	__u32 gap;   /* 1 + how many came before "::" */
	__u32 value, digits;
	bool v6, bad;
};

/* Whether @name is an address, which is then in @l->addr. */
bool pc_literal_parse(struct pc_literal *l, const struct pc_name *name);
