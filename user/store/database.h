/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the store's own files share. */
#pragma once

#include <sqlite3.h>
#include <sys/param.h>

#include "pc/label.h"
#include "store/events.h"

#define PC_DB_TIMEOUT_MS 15000
#define PC_DB_RECOVER "'portcullis store --recover' keeps what can be read of it"
#define PC_DB_PAGE 4096
#define PC_DB_FIRST_WITH_BLOCKS 4 /* of the formats */

/* pc_event_is_miss, as a condition on a row of `all_events`. */
#define PC_DB_MISSED \
	"(type = 'foreign' AND field(packed, 'action') IS 'miss' AND field(packed, 'audit') IS NOT 1)"

struct pc_db_cached {
	char *sql;
	size_t len;
	sqlite3_stmt *statement;
};

/* See blocks.h. */
struct pc_db_blocks {
	struct pc_block *open;
	size_t written; /* how many of its events its row has */
	struct pc_block *cached[64];
};

/* Whether an older portcullis shares the store; see older_events.h. */
enum pc_db_sharing {
	PC_SHARING_UNKNOWN,
	PC_SHARING_NOW, /* which holds for one transaction */
	PC_SHARING_OVER,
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
	bool is_scratch, is_new, warned_of_disk, has_no_older_events;
	enum pc_db_sharing sharing;
	struct pc_db_blocks blocks;
	struct pc_remote *remote; /* see remote.h */
	struct {
		uint64_t session;
		char *volume;
	} imported;	    /* those of the last event, which a scratch store has rows for */
	int scan_failure;   /* that has ended the last statement */
	int64_t room;	    /* for events, in this transaction */
	int64_t log_budget; /* what the connection has been told */
	PC_VEC(struct pc_db_cached) cache;
	int64_t waiting_since, last_commit;
};

static inline void pc_db_finalize_at(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

static inline void pc_db_reset_at(sqlite3_stmt **statement)
{
	sqlite3_reset(*statement);
}

#define __statement __cleanup(pc_db_finalize_at)
#define __kept_statement __cleanup(pc_db_reset_at)

/* Held around all that writes or checkpoints. It can be taken again by its holder. */
int pc_db_open_lock(struct pc_store *store);
int pc_db_lock(struct pc_store *store, bool wait);
void pc_db_unlock(struct pc_store *store);

/* Whether SQLite waits for its own locks. */
void pc_db_wait_for_others(struct pc_store *store, bool wait);

struct pc_store *pc_db_new(const char *state_dir, int access);

/* Gives up the reserve of space.h if the disk is full, and the store large or @shrinking. */
void pc_db_use_reserve(const struct pc_store *store, bool shrinking);

/* An empty file beside the store, to be renamed into its place. Call with the lock. */
int pc_db_open_draft(const struct pc_store *store, struct pc_store **draft);

/* Opens the file at store->path, whatever its format. */
int pc_db_connect(struct pc_store *store);
void pc_db_disconnect(struct pc_store *store);

/* Gives the connection the table `all_events`; see event_table.c. */
int pc_db_add_event_table(struct pc_store *store);

/* The size of the file whose name is the store's with @ending, or 0. */
int64_t pc_db_file_size(const struct pc_store *store, const char *ending);

/* Sets the message from the connection's last error. */
int pc_db_fail(const struct pc_store *store);

/*
 * Prepares @sql and binds one argument for each letter of @types: i is an int64_t, t a string or
 * NULL, and b a pointer to a pc_buffer. Those must outlive the statement.
 */
int pc_db_prepare(struct pc_store *store, sqlite3_stmt **statement, const char *sql,
		  const char *types, ...);

/* Returns 1 for a row, and 0 at the end. */
int pc_db_step(struct pc_store *store, sqlite3_stmt *statement);

/* These take the same arguments, but keep the statement, so there must be only so many of @sql. */
int pc_db_reuse(struct pc_store *store, sqlite3_stmt **statement, const char *sql,
		const char *types, ...);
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

/* From a row of the table `labels`. */
void pc_db_read_label(sqlite3_stmt *row, struct pc_label_key *key, struct pc_label *label);

/* Adds the event with this @id to the sums in lineage.h. */
int pc_db_sum_up(struct pc_store *store, const struct pc_event_row *event, int64_t id);

void pc_db_add_to_totals(struct pc_event_totals *totals, const struct pc_event_row *event);

/* Adds to those of a session's events that have expired. */
int pc_db_add_expired(struct pc_store *store, uint64_t session,
		      const struct pc_event_totals *totals);

/* Puts @ids in order, and removes their events. Call in a transaction. */
int pc_db_remove_events(struct pc_store *store, int64_t *ids, size_t count);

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
