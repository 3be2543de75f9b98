// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/database.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"

#define BUSY_PATIENCE_MS 15000

/* Entry n takes a store from version n to n + 1. A released entry is never changed. */
static const char *const migrations[] = {
	"CREATE TABLE sessions (id INTEGER NOT NULL UNIQUE, name TEXT NOT NULL, node TEXT NOT NULL,"
	"  started INTEGER NOT NULL, ended INTEGER, status INTEGER, details TEXT NOT NULL);"
	"CREATE INDEX sessions_by_name ON sessions (name);"
	"CREATE INDEX sessions_open ON sessions (ended) WHERE ended IS NULL;"
	"CREATE TABLE events (id INTEGER PRIMARY KEY, session INTEGER NOT NULL,"
	"  seq INTEGER NOT NULL, time INTEGER NOT NULL, type TEXT NOT NULL,"
	"  verdict TEXT NOT NULL, alert INTEGER NOT NULL, fields TEXT NOT NULL);"
	"CREATE INDEX events_by_session ON events (session, seq);"
	"CREATE INDEX events_by_time ON events (time);"
	"CREATE TABLE policies (digest TEXT PRIMARY KEY, document TEXT NOT NULL);"
	"CREATE TABLE rings (ring TEXT PRIMARY KEY, position INTEGER NOT NULL);",
};

int pc_db_fail(const struct pc_store *store)
{
	const char *cause = sqlite3_errmsg(store->db);

	switch (sqlite3_errcode(store->db)) {
	case SQLITE_BUSY:
		return pc_fail(EBUSY, "%s: %s; is another portcullis process stopped?", store->path,
			       cause);
	case SQLITE_FULL:
		return pc_fail(ENOSPC, "%s: %s; free some space", store->path, cause);
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return pc_fail(EIO, "%s: %s; move it aside to start a new one", store->path, cause);
	default:
		return pc_fail(EIO, "%s: %s", store->path, cause);
	}
}

/* SQLite's own handler backs off so far that it would seldom find the lock free during a flood. */
static int wait_for_lock(void *unused, int tries)
{
	pc_clock_sleep(PC_MILLISECOND);
	return tries < BUSY_PATIENCE_MS;
}

static int execute(struct pc_store *store, const char *sql)
{
	return sqlite3_exec(store->db, sql, NULL, NULL, NULL) ? pc_db_fail(store) : 0;
}

int pc_db_prepare(struct pc_store *store, sqlite3_stmt **statement, const char *sql,
		  const char *types, ...)
{
	va_list args;

	if (sqlite3_prepare_v2(store->db, sql, -1, statement, NULL))
		return pc_db_fail(store);
	va_start(args, types);
	for (int i = 0; types[i]; i++) {
		if (types[i] == 'i')
			sqlite3_bind_int64(*statement, i + 1, va_arg(args, int64_t));
		else
			sqlite3_bind_text(*statement, i + 1, va_arg(args, const char *), -1,
					  SQLITE_STATIC);
	}
	va_end(args);
	return 0;
}

int pc_db_step(struct pc_store *store, sqlite3_stmt *statement)
{
	int code = sqlite3_step(statement);

	return code == SQLITE_ROW || code == SQLITE_DONE ? code == SQLITE_ROW : pc_db_fail(store);
}

static int read_version(struct pc_store *store)
{
	__statement sqlite3_stmt *query = NULL;
	int version;

	PC_TRY(pc_db_prepare(store, &query, "PRAGMA user_version", ""));
	PC_TRY(pc_db_step(store, query));
	version = sqlite3_column_int(query, 0);
	if (version < 0 || version > (int)PC_COUNT(migrations))
		return pc_fail(
			ENOTSUP,
			"%s has format %d, from a newer portcullis; upgrade, or set another PORTCULLIS_STATE_DIR",
			store->path, version);
	return version;
}

static int apply_migrations(struct pc_store *store)
{
	__free char *stamp = pc_format("PRAGMA user_version = %zu", PC_COUNT(migrations));
	int version = read_version(store);

	PC_TRY(version);
	for (size_t i = version; i < PC_COUNT(migrations); i++)
		PC_TRY(execute(store, migrations[i]));
	return execute(store, stamp);
}

static int migrate(struct pc_store *store)
{
	int result = read_version(store), tries = BUSY_PATIENCE_MS;

	if (result < 0 || result == PC_COUNT(migrations))
		return result;
	/* SQLite does not wait for a lock when it changes the journal mode. */
	while ((result = execute(store, "PRAGMA journal_mode = WAL")) == -EBUSY && tries--)
		pc_clock_sleep(PC_MILLISECOND);
	PC_TRY(result);
	PC_TRY(pc_store_begin(store, true));
	return pc_store_end(store, apply_migrations(store));
}

int pc_store_open(const char *state_dir, bool create, struct pc_store **store)
{
	__store struct pc_store *s = pc_alloc(sizeof(*s));
	int fd;

	/* SQLite would make the file readable by all. Its side files copy the mode. */
	s->path = pc_format("%s/events.db", state_dir);
	fd = open(s->path, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
	if (fd < 0)
		return pc_fail(errno, "cannot open %s: %m%s", s->path,
			       errno == EACCES ? "; run this with sudo" : "");
	close(fd);
	if (sqlite3_open_v2(s->path, &s->db, SQLITE_OPEN_READWRITE, NULL))
		return pc_db_fail(s);
	sqlite3_busy_handler(s->db, wait_for_lock, NULL);
	PC_TRY(execute(s, "PRAGMA synchronous = NORMAL"));
	PC_TRY(migrate(s));
	*store = pc_take(s);
	return 0;
}

void pc_store_free(struct pc_store *store)
{
	if (!store)
		return;
	sqlite3_finalize(store->insert_event);
	sqlite3_close(store->db);
	free(store->path);
	free(store);
}

int pc_store_begin(struct pc_store *store, bool wait)
{
	int result;

	sqlite3_busy_handler(store->db, wait ? wait_for_lock : NULL, NULL);
	result = execute(store, "BEGIN IMMEDIATE");
	sqlite3_busy_handler(store->db, wait_for_lock, NULL);
	return result;
}

int pc_store_end(struct pc_store *store, int result)
{
	if (result >= 0)
		result = execute(store, "COMMIT");
	if (result < 0)
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
	return result;
}

int pc_store_get_position(struct pc_store *store, const char *ring, uint64_t *position)
{
	__statement sqlite3_stmt *query = NULL;

	PC_TRY(pc_db_prepare(store, &query, "SELECT max(position) FROM rings WHERE ring = ?", "t",
			     ring));
	PC_TRY(pc_db_step(store, query));
	*position = sqlite3_column_int64(query, 0);
	return 0;
}

int pc_store_set_position(struct pc_store *store, const char *ring, uint64_t position)
{
	__statement sqlite3_stmt *update = NULL;

	PC_TRY(pc_db_prepare(
		store, &update,
		"INSERT INTO rings VALUES (?1, ?2) ON CONFLICT DO UPDATE SET position = ?2", "ti",
		ring, position));
	return pc_db_step(store, update);
}

int pc_store_add_policy(struct pc_store *store, const char *digest, const char *document)
{
	__statement sqlite3_stmt *insert = NULL;

	PC_TRY(pc_db_prepare(store, &insert, "INSERT OR IGNORE INTO policies VALUES (?, ?)", "tt",
			     digest, document));
	return pc_db_step(store, insert);
}

int pc_store_get_policy(struct pc_store *store, const char *digest, json_t **document)
{
	__statement sqlite3_stmt *query = NULL;

	PC_TRY(pc_db_prepare(store, &query, "SELECT document FROM policies WHERE digest = ?", "t",
			     digest));
	PC_TRY(pc_db_step(store, query));
	*document = json_loads(pc_db_text(query, 0), 0, NULL);
	return 0;
}
