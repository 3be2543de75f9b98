/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From the requests to one host to the `http` key that lets them pass. */
#pragma once

#include "replay/calls.h"

/*
 * @host collects a host's requests. Lends the item, as in a draft, for one that is to be allowed;
 * NULL if no rule can allow it.
 */
json_t *pc_request_needs_allow(json_t *host, const struct pc_call *call);

/* Notes one that no pattern is to allow in passing. */
void pc_request_needs_exclude(json_t *host, const struct pc_call *call);

/* Gives {preset, allow, deny}. Each maps a name or a rule to an item as in a draft. */
json_t *pc_request_needs_fold(json_t *host);
