// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Statements, and SQLite's errors in our words. */
#include "store/database.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

int pc_db_fail(const struct pc_store *store)
{
	const char *cause = sqlite3_errmsg(store->db);

	if (sqlite3_errcode(store->db) == SQLITE_ABORT && store->scan_failure)
		return store->scan_failure;
	switch (sqlite3_errcode(store->db)) {
	case SQLITE_BUSY:
		return pc_fail(EBUSY, "%s: %s; is another portcullis process stopped?", store->path,
			       cause);
	case SQLITE_FULL:
		return pc_fail(ENOSPC, "%s: %s; free some space", store->path, cause);
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return pc_fail(EBADMSG, "%s: %s; " PC_DB_RECOVER, store->path, cause);
	default:
		if (sqlite3_system_errno(store->db) == ENOSPC)
			return pc_fail(ENOSPC, "%s: the disk is full; free some space",
				       store->path);
		return pc_fail(EIO, "%s: %s", store->path, cause);
	}
}

int pc_db_execute(struct pc_store *store, const char *sql)
{
	return sqlite3_exec(store->db, sql, NULL, NULL, NULL) ? pc_db_fail(store) : 0;
}

static void bind(sqlite3_stmt *statement, const char *types, va_list args)
{
	for (int i = 0; types[i]; i++) {
		const pc_buffer *bytes = types[i] == 'b' ? va_arg(args, const pc_buffer *) : NULL;

		if (bytes)
			sqlite3_bind_blob64(statement, i + 1, bytes->items, bytes->len,
					    SQLITE_STATIC);
		else if (types[i] == 'i')
			sqlite3_bind_int64(statement, i + 1, va_arg(args, int64_t));
		else
			sqlite3_bind_text(statement, i + 1, va_arg(args, const char *), -1,
					  SQLITE_STATIC);
	}
}

/* In a function whose last named argument is `types`. */
#define BIND_ARGUMENTS(statement)             \
	do {                                  \
		va_list args;                 \
		va_start(args, types);        \
		bind(statement, types, args); \
		va_end(args);                 \
	} while (0)

int pc_db_prepare(struct pc_store *store, sqlite3_stmt **statement, const char *sql,
		  const char *types, ...)
{
	if (sqlite3_prepare_v2(store->db, sql, -1, statement, NULL))
		return pc_db_fail(store);
	BIND_ARGUMENTS(*statement);
	return 0;
}

int pc_db_step(struct pc_store *store, sqlite3_stmt *statement)
{
	int code = sqlite3_step(statement);

	return code == SQLITE_ROW || code == SQLITE_DONE ? code == SQLITE_ROW : pc_db_fail(store);
}

static int prepare_once(struct pc_store *store, const char *sql, sqlite3_stmt **statement)
{
	size_t len = strlen(sql);

	pc_vec_each(cached, &store->cache) {
		if (cached->len == len && !memcmp(cached->sql, sql, len)) {
			*statement = cached->statement;
			return 0;
		}
	}
	PC_TRY(pc_db_prepare(store, statement, sql, ""));
	pc_vec_push(&store->cache, (struct pc_db_cached){ pc_strdup(sql), len, *statement });
	return 0;
}

int pc_db_reuse(struct pc_store *store, sqlite3_stmt **statement, const char *sql,
		const char *types, ...)
{
	PC_TRY(prepare_once(store, sql, statement));
	BIND_ARGUMENTS(*statement);
	return 0;
}

int pc_db_run(struct pc_store *store, const char *sql, const char *types, ...)
{
	__kept_statement sqlite3_stmt *statement = NULL;
	int result;

	PC_TRY(prepare_once(store, sql, &statement));
	BIND_ARGUMENTS(statement);
	PC_TRY(pc_db_lock(store, true));
	result = pc_db_step(store, statement);
	sqlite3_reset(statement);
	pc_db_unlock(store);
	return result;
}

int pc_db_number(struct pc_store *store, int64_t *number, const char *sql, const char *types, ...)
{
	__kept_statement sqlite3_stmt *statement = NULL;
	int result;

	PC_TRY(prepare_once(store, sql, &statement));
	BIND_ARGUMENTS(statement);
	result = pc_db_step(store, statement);
	if (result > 0)
		*number = sqlite3_column_int64(statement, 0);
	return result < 0 ? result : 0;
}

static json_t *column_json(sqlite3_stmt *statement, int column, const char *name)
{
	size_t len = strlen(name);

	if (sqlite3_column_type(statement, column) == SQLITE_NULL)
		return json_null();
	if (sqlite3_column_type(statement, column) != SQLITE_INTEGER)
		return pc_json_text(pc_db_text(statement, column));
	if (len >= 2 && !strcmp(name + len - 2, "id"))
		return pc_json_from_id(sqlite3_column_int64(statement, column));
	return json_integer(sqlite3_column_int64(statement, column));
}

/* A path that SQL has put in may hold bytes that are not UTF-8. */
static json_t *parse_fields(const char *text)
{
	json_auto_t *valid = pc_json_text(text);

	return json_loads(json_string_value(valid), JSON_ALLOW_NUL, NULL);
}

int pc_db_rows(struct pc_store *store, json_t *rows, const char *sql, const char *types, ...)
{
	__kept_statement sqlite3_stmt *statement = NULL;
	int result;

	PC_TRY(prepare_once(store, sql, &statement));
	BIND_ARGUMENTS(statement);
	while ((result = pc_db_step(store, statement)) > 0) {
		json_t *row = json_object();

		for (int i = 0; i < sqlite3_column_count(statement); i++) {
			const char *name = sqlite3_column_name(statement, i);

			if (strcmp(name, "fields") != 0)
				json_object_set_new(row, name, column_json(statement, i, name));
			else
				json_object_update_missing_new(
					row, parse_fields(pc_db_text(statement, i)));
		}
		json_array_append_new(rows, row);
	}
	return result;
}
