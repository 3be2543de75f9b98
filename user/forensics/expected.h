/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The names that a recorded session's volumes `expect`. */
#pragma once

#include "policy/glob.h"
#include "store/store.h"

struct pc_expected_volume {
	char *name;
	struct pc_glob *glob;
};

/* Only the volumes that have `expect`. */
typedef PC_VEC(struct pc_expected_volume) pc_expected;

/* A session that is not on record has none. Clear @expected after a failure too. */
int pc_expected_read(struct pc_store *store, uint64_t session, pc_expected *expected);
void pc_expected_clear(pc_expected *expected);

#define __expected __cleanup(pc_expected_clear)

enum pc_name_standing {
	PC_NAME_UNCHECKED, /* the volume has no `expect` */
	PC_NAME_EXPECTED,
	PC_NAME_UNEXPECTED,
};

/* Judges the path of an event. A directory is expected if a pattern could match something in it. */
enum pc_name_standing pc_expected_judge(const pc_expected *expected, const json_t *fields);
