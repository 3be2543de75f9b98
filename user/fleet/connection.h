/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A connection to a fleet's database. Each query is one statement in a transaction of its own, so
 * none is left open behind a pager or a broken network. Values are always parameters.
 */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "fleet/libpq.h"

#define PC_FLEET_FORMAT 1
#define PC_FLEET_PARAMS_MAX 24
#define PC_FLEET_EPOCH_MICROSECONDS 946684800000000LL /* PostgreSQL counts from the year 2000 */

enum pc_fleet_use {
	PC_FLEET_READS,	 /* a standby will do */
	PC_FLEET_WRITES, /* these two connect when they need to, and wait out a restart */
	PC_FLEET_MAKES,	 /* the tables need not be there yet */
	PC_FLEET_SERVES, /* an agent, which connects by itself */
};

struct pc_fleet {
	char *uri;
	enum pc_fleet_use use;
	PGconn *connection; /* NULL while there is none */
	int64_t patience;   /* for an answer; 0 for no limit but the network's */
	pc_strings prepared;
	bool has_connected, is_dialing;
	pthread_t dialer;
};

int pc_fleet_new(const char *uri, enum pc_fleet_use use, struct pc_fleet **fleet);
void pc_fleet_free(struct pc_fleet *fleet);

static inline void pc_fleet_free_at(struct pc_fleet **fleet)
{
	pc_fleet_free(*fleet);
}

#define __fleet __cleanup(pc_fleet_free_at)

/* One try. Unless @wait, it goes on in a thread, and gives -EINPROGRESS until that is done. */
int pc_fleet_connect(struct pc_fleet *fleet, bool wait);
void pc_fleet_disconnect(struct pc_fleet *fleet);

int pc_fleet_check_format(int64_t format);

/* It starts out zeroed, and borrows its texts and arrays. */
struct pc_fleet_params {
	int count;
	Oid types[PC_FLEET_PARAMS_MAX];
	const char *values[PC_FLEET_PARAMS_MAX];
	int lengths[PC_FLEET_PARAMS_MAX], formats[PC_FLEET_PARAMS_MAX];
	uint64_t numbers[PC_FLEET_PARAMS_MAX];
};

/* Each returns the parameter's number. An array is in PostgreSQL's binary form. */
int pc_fleet_add_number(struct pc_fleet_params *params, int64_t number);
int pc_fleet_add_text(struct pc_fleet_params *params, const char *text);
int pc_fleet_add_array(struct pc_fleet_params *params, const pc_buffer *array);

/* The text of a jsonb parameter. A database in SQL_ASCII would refuse pc_json_dump's escapes. */
char *pc_fleet_json_text(const json_t *value);

static inline void pc_fleet_rows_clear(PGresult **rows)
{
	if (*rows)
		pc_pq.clear(*rows);
	*rows = NULL;
}

#define __rows __cleanup(pc_fleet_rows_clear)

/*
 * The statement is kept, so there must be only so many of @sql. -ENOTCONN says that the connection
 * is lost, and that the statement may or may not have been done. -EBUSY says that it may succeed
 * later.
 */
int pc_fleet_query(struct pc_fleet *fleet, PGresult **rows, const char *sql,
		   const struct pc_fleet_params *params);

/*
 * The same for a statement whose one value, if any, is jsonb. Each letter of @types has an
 * argument: i is an int64_t, t a string or NULL, and j a json_t. @answer may be NULL.
 */
int pc_fleet_call(struct pc_fleet *fleet, json_t **answer, const char *sql, const char *types, ...);

/* Runs statements that take no parameters, in one transaction. */
int pc_fleet_execute(struct pc_fleet *fleet, const char *sql);

/* Of a value in @rows. NULL gives 0, or NULL. */
int64_t pc_fleet_number(const PGresult *rows, int row, int column);
const char *pc_fleet_text(const PGresult *rows, int row, int column);
bool pc_fleet_is_text(const PGresult *rows, int column);
json_t *pc_fleet_json(const PGresult *rows, int row, int column);

/* Reads what has come unasked. Returns whether that is a notification. */
int pc_fleet_take_notices(struct pc_fleet *fleet);
