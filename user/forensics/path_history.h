/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the store knows of one path: who wrote it and who took it, under this name or an earlier
 * one.
 */
#pragma once

#include "store/store.h"

/* Arrays of events, as in store/lineage.h, oldest first. */
struct pc_path_history {
	json_t *places;	 /* {volume, path, top}: what the argument may mean */
	json_t *changes; /* `file` events */
	json_t *takings; /* `foreign` and `consume`: the first of each pair of sessions */
	bool cut;	 /* older changes were left out */
};

/* @argument is a path on the host, or VOLUME:PATH. Clear @history after a failure too. */
int pc_path_history_read(struct pc_store *store, const char *argument,
			 struct pc_path_history *history);

/* Reads only the `places`, and the `changes` that were made under this very name. */
int pc_path_history_read_name(struct pc_store *store, const char *argument,
			      struct pc_path_history *history);
void pc_path_history_clear(struct pc_path_history *history);

#define __path_history __cleanup(pc_path_history_clear)

/* Whether a `file` event makes its session a writer of the name or the content. */
bool pc_change_is_write(const json_t *event);

/* Whether the path of change @at is removed or renamed by a later one of @changes. */
bool pc_change_is_undone(const json_t *changes, size_t at);
