/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Why the session of a held request is suspect, for whoever decides on it. */
#pragma once

#include "collector/collector.h"

/*
 * Adds `session`, `group`, `labels` and `provenance`. What the store cannot tell is marked as
 * incomplete. @store and @collector may be NULL.
 */
void pc_provenance_add(struct pc_store *store, struct pc_collector *collector, json_t *request);

/* All of that, in lines that a terminal can show safely. */
void pc_provenance_print(FILE *out, const json_t *request);
