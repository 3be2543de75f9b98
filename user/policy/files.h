/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy's volumes and secrets, and its responses. */
#pragma once

#include "pc/event.h"
#include "pc/volume.h"
#include "policy/rule.h"

struct pc_policy_volume {
	char *path;
	char *name; /* NULL: it goes by its path */
	enum pc_response foreign;
	bool write_denied;
	bool has_unknown, unknown_is_foreign;
	bool has_mode, audit;
	pc_strings trust, ignore, expect;
	struct pc_origin origin;
};

struct pc_policy_secret {
	char *path;
	enum pc_response read;
	struct pc_origin origin;
};

/* These end with NULL. */
extern const char *const pc_response_names[];
extern const char *const pc_intervention_names[];
extern const char *const pc_mode_names[]; /* by whether it is audit */

void pc_policy_volume_clear(struct pc_policy_volume *volume);

/* Leaves out what is the default. */
json_t *pc_policy_volume_to_json(const struct pc_policy_volume *volume);

/*
 * The pattern in a path of the form pv:PATTERN, which stands for a pod's persistent volumes; or
 * NULL.
 */
const char *pc_policy_persistent_volumes(const char *path);
