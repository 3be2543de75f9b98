/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A copy of each live session's row stays with its pins. So the session can be found and stopped
 * while the store cannot be read, and comes back into a store that has been replaced.
 */
#pragma once

#include "loader/instance.h"
#include "store/sessions.h"

/* Copies what @store has of the session. */
int pc_pinned_row_save(const struct pc_instance *instance, struct pc_store *store, uint64_t id);

/* The same, for a policy that is about to take effect. The copy counts only once it has. */
int pc_pinned_row_save_for(const struct pc_instance *instance, struct pc_store *store, uint64_t id,
			   uint16_t generation);

bool pc_pinned_row_exists(const struct pc_instance *instance, uint64_t id);

/* Sets the keys of @details in both. Call in a transaction. */
int pc_pinned_row_amend(const struct pc_instance *instance, struct pc_store *store, uint64_t id,
			json_t *details);

/* Appends the sessions that have not been closed, oldest first. */
void pc_pinned_rows_list(const struct pc_instance *instance, pc_session_rows *rows);

/* Puts the session into a store that lacks it, in a transaction. -ENOENT: there is no copy. */
int pc_pinned_row_restore(const struct pc_instance *instance, struct pc_store *store, uint64_t id);

/*
 * A store that was damaged, recovered or put back can be wrong about a live session. If it is, this
 * replaces its row with the copy, or with none. Call it outside a transaction.
 */
int pc_pinned_row_verify(const struct pc_instance *instance, struct pc_store *store, uint64_t id);

/* The same, and then the row. Only such a row is a ground for a session's end or next policy. */
int pc_pinned_row_get_verified(const struct pc_instance *instance, struct pc_store *store,
			       uint64_t id, struct pc_session_row *row);
