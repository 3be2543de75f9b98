/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Naming a writer by its labels too, when an event is told to a person. */
#pragma once

#include "store/store.h"

/* Sets @source as pc_render_source gives it; "" for a session that is not on record. */
int pc_writers_source(struct pc_store *store, uint64_t session, char **source);

/* Adds `writer_source` to the @fields of a read or a taint, and works it into a taint's `cause`. */
int pc_writers_name(struct pc_store *store, json_t *fields);
