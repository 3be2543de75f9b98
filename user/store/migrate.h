/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Bringing the events of a store from portcullis 0.2 or earlier into today's form. */
#pragma once

#include "store/store.h"

/*
 * Moves some in one short transaction, and returns how many. That is 0 when none are left, or while
 * pc_store_older_user has one. Unless @wait, -EBUSY says that another process is writing.
 */
int pc_store_migrate_events(struct pc_store *store, bool wait);

/* How many are left, at most. */
int pc_store_count_unmigrated(struct pc_store *store, int64_t *count);

/* Sets @pid to that of a process that the migration waits for, or to 0. */
int pc_store_older_user(struct pc_store *store, pid_t *pid);

/* A process of portcullis 0.2 or earlier that has @file of @state_dir open, or 0. */
pid_t pc_store_find_older_process(const char *state_dir, const char *file);
