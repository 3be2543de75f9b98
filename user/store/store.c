// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/database.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"

#define PAUSE_MAX_MS 40

/*
 * SQLite's own handler gives up by the clock. This one does only when no commit has been made for
 * that long, as when the holder is stopped. It backs off, or many waiters would starve the holder.
 */
static int wait_for_lock(void *context, int tries)
{
	struct pc_store *store = context;
	__free char *log = pc_format("%s-wal", store->path);
	int64_t now = pc_clock_now(CLOCK_MONOTONIC);
	struct stat file = { 0 };

	stat(log, &file);
	if (!tries || file.st_mtime != store->last_commit)
		store->waiting_since = now;
	store->last_commit = file.st_mtime;
	pc_clock_sleep((tries / 2 < PAUSE_MAX_MS ? 1 + tries / 2 : PAUSE_MAX_MS) * PC_MILLISECOND);
	return now - store->waiting_since < PC_DB_PATIENCE_MS * PC_MILLISECOND;
}

static int connect_to(struct pc_store *s, const char *state_dir, int access)
{
	int fd;

	/*
	 * SQLite would make the file readable by all. Its side files copy the mode and the group.
	 */
	s->path = pc_format("%s/events.db", state_dir);
	fd = open(s->path, access | O_CLOEXEC, 0600);
	if (fd < 0)
		return pc_fail(errno, "cannot open %s: %m%s", s->path,
			       errno == EACCES ?
				       "; run this with sudo, or see 'portcullis store --help'" :
				       "");
	close(fd);
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for each allocation */
	if (sqlite3_open_v2(s->path, &s->db,
			    SQLITE_OPEN_NOMUTEX | (access == O_RDONLY ? SQLITE_OPEN_READONLY :
									SQLITE_OPEN_READWRITE),
			    NULL))
		return pc_db_fail(s);
	sqlite3_busy_handler(s->db, wait_for_lock, s);
	return 0;
}

static int open_to_write(const char *state_dir, bool create, bool in_use, struct pc_store **store)
{
	__store struct pc_store *s = pc_alloc(sizeof(*s));

	PC_TRY(connect_to(s, state_dir, O_RDWR | (create ? O_CREAT : 0)));
	PC_TRY(pc_store_set_durable(s, false));
	PC_TRY(pc_db_execute(s, "PRAGMA journal_size_limit = 8388608"));
	PC_TRY(in_use ? pc_db_migrate_in_use(s) : pc_db_migrate(s));
	*store = pc_take(s);
	return 0;
}

int pc_store_open(const char *state_dir, bool create, struct pc_store **store)
{
	return open_to_write(state_dir, create, false, store);
}

int pc_store_open_in_use(const char *state_dir, struct pc_store **store)
{
	return open_to_write(state_dir, false, true, store);
}

int pc_store_open_read_only(const char *state_dir, struct pc_store **store)
{
	__store struct pc_store *s = pc_alloc(sizeof(*s));

	PC_TRY(connect_to(s, state_dir, O_RDONLY));
	PC_TRY(pc_db_check_current(s));
	*store = pc_take(s);
	return 0;
}

int pc_store_share(struct pc_store *store, gid_t group)
{
	static const char *const endings[] = { "", "-wal", "-shm" };
	__free char *directory = pc_strdup(store->path);

	*strrchr(directory, '/') = 0;
	for (size_t i = 0; i < PC_COUNT(endings); i++) {
		__free char *path = pc_format("%s%s", store->path, endings[i]);

		if (chown(path, -1, group) || chmod(path, group ? 0640 : 0600))
			return pc_fail_errno("cannot change who may read %s", path);
	}
	if (chown(directory, -1, group) || chmod(directory, group ? 0710 : 0700))
		return pc_fail_errno("cannot change who may enter %s", directory);
	return 0;
}

gid_t pc_store_readers(const struct pc_store *store)
{
	struct stat file;

	return !stat(store->path, &file) && (file.st_mode & S_IRGRP) ? file.st_gid : 0;
}

void pc_store_free(struct pc_store *store)
{
	if (!store)
		return;
	pc_vec_each(cached, &store->cache)
		sqlite3_finalize(cached->statement);
	free(store->cache.items);
	/* Those who may only read need the side files, and cannot make them. */
	if (store->db && pc_store_readers(store))
		sqlite3_file_control(store->db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	sqlite3_close(store->db);
	free(store->path);
	free(store);
}

int pc_store_set_durable(struct pc_store *store, bool durable)
{
	return pc_db_execute(store,
			     durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
}

/* Files' ids are random, so each event changes a page of their index. Pages should serve many. */
int pc_store_expect_bulk(struct pc_store *store)
{
	if (store->is_in_bulk)
		return 0;
	store->is_in_bulk = true;
	return pc_db_execute(store, "PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 16384;"
				    "PRAGMA journal_size_limit = 100663296");
}

int pc_store_begin(struct pc_store *store, bool wait)
{
	int result;

	sqlite3_busy_handler(store->db, wait ? wait_for_lock : NULL, store);
	result = pc_db_execute(store, "BEGIN IMMEDIATE");
	sqlite3_busy_handler(store->db, wait_for_lock, store);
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
	*document = json_loads(pc_db_text(query, 0), JSON_ALLOW_NUL, NULL);
	return 0;
}
