/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What has been moved out of volumes, and the sessions that are distrusted. */
#pragma once

#include "store/store.h"

/*
 * @entry is a JSON object. Its number is given before the file is moved, so that none is forgotten.
 */
int pc_store_add_quarantined(struct pc_store *store, const char *volume, const json_t *entry,
			     int64_t *number);
int pc_store_remove_quarantined(struct pc_store *store, int64_t number);
int pc_store_is_quarantined(struct pc_store *store, int64_t number);

/* Appends the entries of the volume at that path, each with its `number`, the newest first. */
int pc_store_quarantined(struct pc_store *store, const char *volume, json_t *rows);

int pc_store_set_distrust(struct pc_store *store, uint64_t session, bool distrusted);

/* Appends {id}. */
int pc_store_distrusted(struct pc_store *store, json_t *rows);
