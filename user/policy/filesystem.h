/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A policy's `filesystem`. A place is a path as it was written: absolute, below ~, or relative to
 * the command's directory.
 */
#pragma once

#include "base/json.h"

enum pc_place_kind {
	PC_PLACE_WRITABLE,
	PC_PLACE_PRIVATE,
	PC_PLACE_READ_ONLY,
	PC_PLACE_HIDDEN,
	PC_PLACE_KINDS,
};

extern const char *const pc_place_kind_names[PC_PLACE_KINDS];

/* Ends with NULL. A machine need not have them all. */
extern const char *const pc_default_private_places[];

struct pc_policy_filesystem {
	bool is_on;
	bool has_own_private; /* in place of the default */
	pc_strings places[PC_PLACE_KINDS];
	uint64_t private_size; /* of each; 0 for the default */
};

void pc_policy_filesystem_turn_on(struct pc_policy_filesystem *fs);
void pc_policy_filesystem_clear(struct pc_policy_filesystem *fs);

/* NULL unless it is on. */
json_t *pc_policy_filesystem_to_json(const struct pc_policy_filesystem *fs);

int pc_place_check(const char *place);

/* Gives an absolute path, in which no link has been followed. @home may be NULL. */
int pc_place_expand(const char *place, const char *home, char **path);
