/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The sessions that took another's work, at first hand or through others, and since when. */
#pragma once

#include "store/store.h"

/*
 * Adds those of an `exposed_only` trace to the object @exposed: by id, the earliest time at which
 * each was. Warns if others may have been exposed in ways that a trace does not follow.
 */
void pc_exposure_of_trace(const json_t *trace, json_t *exposed);

/* The same for a session by its name or id, which is added too, with the time 0. */
int pc_exposure_find(struct pc_store *store, const char *name_or_id, json_t *exposed, uint64_t *id);

/* Sets the time of @id in such an object, unless it has an earlier one. */
void pc_exposure_add(json_t *exposed, uint64_t id, int64_t time);

/* Adds to the set @ids those of @exposed that have labels from that time on. */
int pc_exposure_find_writers(struct pc_store *store, json_t *exposed, json_t *ids);
