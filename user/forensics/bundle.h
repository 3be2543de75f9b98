/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Events as JSON Lines in a file, with gzip or without. */
#pragma once

#include "store/events.h"

/* Writes the events that match to @fd, which it closes. */
int pc_bundle_write(struct pc_store *store, struct pc_event_query *query, int fd, uint64_t *count);

/*
 * Makes a store, gone when it is freed, of the events in @paths. What is missing from a damaged
 * file is told, and noted as a gap. Only a file with no event at all is an error, unless it is
 * empty.
 */
int pc_bundle_read(const pc_strings *paths, struct pc_store **store);
