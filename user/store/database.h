/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the store's own files share. */
#pragma once

#include <sqlite3.h>

#include "store/events.h"

#define PC_DB_PATIENCE_MS 15000
#define PC_DB_RECOVER "'portcullis store --recover' keeps what can be read of it"

/* Sums of events, in the order of pc_event_totals and of the table `expired`. */
#define PC_DB_TOTALS                                                                               \
	"max(seq), count(*), sum(verdict = 'deny' AND alert), sum(verdict = 'audit' AND alert),"   \
	" sum(alert), sum(iif(type = 'lost', json_extract(fields, '$.count'), 0)),"                \
	" sum(type = 'dns' AND verdict = 'allow'), sum(type = 'connect' AND verdict = 'allow'),"   \
	" sum(type = 'file' AND verdict <> 'deny'), sum(type = 'foreign'), sum(type = 'consume')," \
	" sum(type = 'secret'), sum(type = 'taint' AND json_extract(fields, '$.audit') IS NULL)"

/* pc_event_is_miss, as a condition on a row of `events`. */
#define PC_DB_MISSED                                                       \
	"(type = 'foreign' AND json_extract(fields, '$.action') IS 'miss'" \
	" AND json_extract(fields, '$.audit') IS NOT 1)"

struct pc_db_cached {
	const char *sql;
	sqlite3_stmt *statement;
};

struct pc_store {
	sqlite3 *db;
	char *path;
	char *directory; /* NULL for a scratch store */
	int access;
	int lock, lock_depth; /* see store.c */
	ino_t inode;
	uint64_t identity;
	unsigned int generation, history;
	bool is_scratch, is_new, is_in_bulk, warned_of_disk;
	int64_t room;	    /* for events, in this transaction */
	int64_t log_budget; /* what the connection has been told */
	PC_VEC(struct pc_db_cached) cache;
	int64_t waiting_since, last_commit;
};

static inline void pc_db_finalize_at(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

#define __statement __cleanup(pc_db_finalize_at)

/* Held around all that writes or checkpoints. It can be taken again by its holder. */
int pc_db_open_lock(struct pc_store *store);
int pc_db_lock(struct pc_store *store, bool wait);
void pc_db_unlock(struct pc_store *store);

/* Whether SQLite waits for its own locks. */
void pc_db_wait_for_others(struct pc_store *store, bool wait);

struct pc_store *pc_db_new(const char *state_dir, int access);

/* Gives up the reserve of space.h if the disk is full, and the store large or @shrinking. */
void pc_db_use_reserve(const struct pc_store *store, bool shrinking);

/* How much of the log an event takes whose fields have @len bytes. */
int64_t pc_db_cost_of_event(size_t len);

/* An empty file beside the store, to be renamed into its place. Call with the lock. */
int pc_db_open_draft(const struct pc_store *store, struct pc_store **draft);

/* Opens the file at store->path, whatever its format. */
int pc_db_connect(struct pc_store *store);
void pc_db_disconnect(struct pc_store *store);

/* The size of the file whose name is the store's with @ending, or 0. */
int64_t pc_db_file_size(const struct pc_store *store, const char *ending);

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

/* These take the same arguments, but keep the statement, so @sql has to be a constant. */
int pc_db_run(struct pc_store *store, const char *sql, const char *types, ...);

/* Leaves @number as it is if there is no row. */
int pc_db_number(struct pc_store *store, int64_t *number, const char *sql, const char *types, ...);

/*
 * Appends each row to the array @rows, as an object by the columns' names. A column named `fields`
 * holds more keys as JSON, and one whose name ends in `id` becomes an id.
 */
int pc_db_rows(struct pc_store *store, json_t *rows, const char *sql, const char *types, ...);

/* Runs several statements that take no arguments. */
int pc_db_execute(struct pc_store *store, const char *sql);

/* An SQL condition on an event's type, for a parameter that pc_db_types_with has made. */
#define PC_DB_TYPE_IN(parameter) "type IN (SELECT value FROM json_each(" parameter "))"
char *pc_db_types_with(enum pc_event_trait trait);

/* Adds the event just inserted to the sums in lineage.h. */
int pc_db_sum_up(struct pc_store *store, const struct pc_event_row *event, const json_t *fields,
		 const char *subject);

/* Brings the tables to this version's format. */
int pc_db_migrate(struct pc_store *store);
int pc_db_create(struct pc_store *store, int version); /* or to an older one; call with the lock */
int pc_db_version(struct pc_store *store);
int pc_db_migrate_in_use(struct pc_store *store);
int pc_db_check_current(struct pc_store *store);

/* "" for NULL. */
static inline const char *pc_db_text(sqlite3_stmt *statement, int column)
{
	return (const char *)sqlite3_column_text(statement, column) ?: "";
}
