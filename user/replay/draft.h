/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy in the making, and its text. */
#pragma once

#include "base/memory.h"

enum pc_draft_part {
	PC_DRAFT_ALLOW,
	PC_DRAFT_PROXIES,
	PC_DRAFT_SOCKETS,
	PC_DRAFT_CAS,
	PC_DRAFT_RESOLVERS,
	PC_DRAFT_TYPES,
	PC_DRAFT_VOLUMES,

	/* These become comments. */
	PC_DRAFT_DENIED,
	PC_DRAFT_DOUBTED,
	PC_DRAFT_NEVER,
	PC_DRAFT_MISSING,
	PC_DRAFT_PARTS,
};

/*
 * Each part maps an item's text to what is known of it: `programs`, a `note`, what it came `after`,
 * `clean` if it also came before all that, `unchecked` for a rule, the `host` of a doubted call,
 * and a volume's `name` and `layout`. A rule's `http` is as in request_needs.h, and each item in
 * that has the number of its `paths`.
 */
struct pc_draft {
	json_t *parts[PC_DRAFT_PARTS];
	json_t *remarks; /* lines for the top */
	char *group;
	uint64_t dns_grace; /* hours; 0 for the default */
};

void pc_draft_init(struct pc_draft *draft);
void pc_draft_clear(struct pc_draft *draft);

/* Whether @text can be a value. In a comment, anything can stand. */
bool pc_draft_can_hold(const char *text);

/* Appends the keys of @part to @keys, and sorts those. */
void pc_draft_sorted_keys(json_t *part, pc_strings *keys);

/* Fails unless the YAML loads as a policy. */
int pc_draft_format(const struct pc_draft *draft, char **text);
