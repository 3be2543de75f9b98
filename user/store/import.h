/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A scratch store of events from files. Their sessions are rebuilt from them. */
#pragma once

#include "store/events.h"

/* It lives in a temporary file, so its size is not bounded by memory. */
int pc_store_open_scratch(struct pc_store **store);

/*
 * @event has its session's name and node. One whose number is there already is left out, with
 * -EEXIST if the two differ.
 */
int pc_store_import_event(struct pc_store *store, const struct pc_event_row *event, int file);

/*
 * Appends the `roots` that a `session_start` or `policy` event gives its session, and their {name,
 * path}.
 */
void pc_store_find_roots(const json_t *fields, json_t *roots, json_t *places);

/* Notes that something is missing. */
int pc_store_import_gap(struct pc_store *store, const char *reason);

/* Notes the events that the sessions' numbers say are missing. */
int pc_store_import_end(struct pc_store *store);

/*
 * Gives each read whose writer is not known the sessions of other nodes or files that wrote that
 * path in a volume of that name before it. Such events get `inferred`.
 */
int pc_store_infer_writers(struct pc_store *store);
