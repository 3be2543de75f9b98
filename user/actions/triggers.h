/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy's `respond`, which the kernel carries out; see bpf/core/trigger.h. */
#pragma once

#include "cgroup/session_cgroup.h"
#include "policy/policy.h"

/*
 * Gives the session the triggers of @policy. What they have counted stays, and whether they fired.
 */
int pc_triggers_set(const struct pc_session_cgroup *cg, const struct pc_policy *policy);

/* The trigger that @respond, from a policy's document, has for @kind. Its `after` is 0 for none. */
struct pc_trigger pc_trigger_from_json(const json_t *respond, enum pc_trigger_kind kind);

/* Fires it unless it has. @trigger is for a session from before the kernel had them. */
int pc_trigger_fire(struct pc_instance *instance, struct pc_id_key key,
		    const struct pc_trigger *trigger);
