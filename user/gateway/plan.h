/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The part of the session's policy that concerns the gateway, as inspect/plan.c has written it. */
#pragma once

#include "base/json.h"
#include "policy/glob.h"
#include "policy/requests.h"
#include "policy/url.h"

struct pc_url_volume {
	const struct pc_policy_volume *stated;
	struct pc_url url;
	struct pc_request_path top; /* on its server */
	struct pc_glob *pull_through;
	uint32_t root;
	__u64 hash_key[2];
};

struct pc_plan {
	uint16_t generation;
	off_t offset;	  /* in the file of plans */
	json_t *document; /* with `hosts`, `authorities` and `trusted` */
	struct pc_policy *policy;
	PC_VEC(struct pc_url_volume) volumes;
};

/* The plan of that generation, or NULL. What was returned before is gone if this is another. */
const struct pc_plan *pc_plan_get(uint16_t generation);

/* The one that was last returned. */
const struct pc_plan *pc_plan_current(void);

/* A file that the gateway was started with, to its end, and a NUL. */
char *pc_read_given_file(int fd, off_t from);
