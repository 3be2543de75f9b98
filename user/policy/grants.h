/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The rules that `grant` adds to a live session. A list of grants is a JSON array of {host, until},
 * with `kept` for one that was given to a tainted session.
 */
#pragma once

#include "policy/policy.h"

/* A copy of @grants without those for @host, and without those that have run out. */
json_t *pc_grants_without(const json_t *grants, const char *host);

/* Whether one for @host is in force. */
bool pc_grants_have(const json_t *grants, const char *host);

/* @policy gets these in place of any that it has. */
int pc_grants_apply(const json_t *grants, struct pc_policy *policy);
