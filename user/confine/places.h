/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a policy's `filesystem` comes to for one command: its places, as real paths. */
#pragma once

#include "policy/policy.h"

struct pc_place {
	char *path;
	enum pc_place_kind kind; /* never hidden; those have covers */
};

struct pc_places {
	bool is_on;
	PC_VEC(struct pc_place) list; /* the outer before the inner */
	pc_strings kept;	      /* what else has to stay in sight within a private place */
	uint64_t private_size;
};

struct pc_place_user {
	const char *home;   /* may be NULL */
	bool makes_missing; /* directories below it, as the next two */
	uid_t uid;
	gid_t gid;
};

/* @volumes are their real paths, and count as writable. Clear @places after a failure too. */
int pc_places_find(struct pc_places *places, const struct pc_policy_filesystem *fs,
		   const pc_strings *volumes, const struct pc_place_user *user);
void pc_places_clear(struct pc_places *places);
#define __places __cleanup(pc_places_clear)

/* The innermost that holds the real path @path, or NULL. */
const struct pc_place *pc_places_around(const struct pc_places *places, const char *path);

/* Warns of writable places that hold the policy, or what is run outside the session later. */
void pc_places_warn(const struct pc_places *places, const struct pc_policy *policy,
		    const char *home);
