/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the store's own files share. */
#pragma once

#include <sqlite3.h>

#include "store/store.h"

struct pc_store {
	sqlite3 *db;
	char *path;
	sqlite3_stmt *insert_event;
};

static inline void pc_db_finalize_at(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

#define __statement __cleanup(pc_db_finalize_at)

/* Sets the message from the connection's last error. */
int pc_db_fail(const struct pc_store *store);

/*
 * Prepares @sql and binds one argument for each letter of @types: i is an int64_t, and t a string
 * or NULL, which must outlive the statement.
 */
int pc_db_prepare(struct pc_store *store, sqlite3_stmt **statement, const char *sql,
		  const char *types, ...);

/* Returns 1 for a row, and 0 at the end. */
int pc_db_step(struct pc_store *store, sqlite3_stmt *statement);

/* "" for NULL. */
static inline const char *pc_db_text(sqlite3_stmt *statement, int column)
{
	return (const char *)sqlite3_column_text(statement, column) ?: "";
}
