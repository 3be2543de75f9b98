/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Policies in their normal form, as a session's record has them. */
#pragma once

#include "policy/policy.h"

/*
 * A copy of @document in which no volume depends on a working directory, as one from --volume may.
 * @volumes are those that the session found, each with `name` and `path`.
 */
json_t *pc_policy_resolve_volumes(const json_t *document, const json_t *volumes);

/* Reads @document back, and adds the allow rules and the volumes of @more. */
int pc_policy_extend(const json_t *document, const struct pc_policy *more,
		     struct pc_policy **policy);

/* Warns of all that @before has and @after lacks, and returns whether there is any. */
bool pc_policy_warn_of_dropped(const json_t *before, const json_t *after);
