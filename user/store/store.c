// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/database.h"

#include <fcntl.h>

#include "base/clock.h"

/* SQLite's own handler backs off so far that it would seldom find the lock free during a flood. */
static int wait_for_lock(void *unused, int tries)
{
	pc_clock_sleep(PC_MILLISECOND);
	return tries < PC_DB_PATIENCE_MS;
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
	PC_TRY(pc_store_set_durable(s, false));
	PC_TRY(pc_db_migrate(s));
	*store = pc_take(s);
	return 0;
}

void pc_store_free(struct pc_store *store)
{
	if (!store)
		return;
	pc_vec_each(cached, &store->cache)
		sqlite3_finalize(cached->statement);
	free(store->cache.items);
	sqlite3_close(store->db);
	free(store->path);
	free(store);
}

int pc_store_set_durable(struct pc_store *store, bool durable)
{
	return pc_db_execute(store,
			     durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
}

int pc_store_begin(struct pc_store *store, bool wait)
{
	int result;

	sqlite3_busy_handler(store->db, wait ? wait_for_lock : NULL, NULL);
	result = pc_db_execute(store, "BEGIN IMMEDIATE");
	sqlite3_busy_handler(store->db, wait_for_lock, NULL);
	return result;
}

int pc_store_end(struct pc_store *store, int result)
{
	if (result >= 0)
		result = pc_db_execute(store, "COMMIT");
	if (result < 0)
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
	return result;
}

int pc_store_get_position(struct pc_store *store, const char *ring, uint64_t *position)
{
	return pc_db_number(store, (int64_t *)position,
			    "SELECT max(position) FROM rings WHERE ring = ?", "t", ring);
}

int pc_store_set_position(struct pc_store *store, const char *ring, uint64_t position)
{
	return pc_db_run(store, "REPLACE INTO rings VALUES (?, ?)", "ti", ring, position);
}

int pc_store_add_policy(struct pc_store *store, const char *digest, const char *document)
{
	return pc_db_run(store, "INSERT OR IGNORE INTO policies VALUES (?, ?)", "tt", digest,
			 document);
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
