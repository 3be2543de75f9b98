// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Connections and transactions.
 *
 * Writers hold a lock on a file beside the store, beside SQLite's own lock. That one does not cover
 * a checkpoint, and before 3.51.3 a checkpoint that races with a commit can corrupt the file. The
 * lock also keeps writers out while the file is replaced.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/blocks.h"
#include "store/remote.h"

#define PAUSE_MAX_MS 40
#define IDENTITY "store" /* kept like a ring's position; a recovered store has the same */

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
	return now - store->waiting_since < PC_DB_TIMEOUT_MS * PC_MILLISECOND;
}

void pc_db_wait_for_others(struct pc_store *store, bool wait)
{
	sqlite3_busy_handler(store->db, wait ? wait_for_lock : NULL, store);
}

int pc_db_lock(struct pc_store *s, bool wait)
{
	if (s->is_scratch || s->lock_depth++)
		return 0;
	for (int tries = 0; lockf(s->lock, F_TLOCK, 0); tries++) {
		if ((errno != EAGAIN && errno != EACCES) || !wait || !wait_for_lock(s, tries)) {
			s->lock_depth = 0;
			return pc_fail(
				EBUSY,
				"%s: database is locked; is another portcullis process stopped?",
				s->path);
		}
	}
	return 0;
}

void pc_db_unlock(struct pc_store *s)
{
	if (!s->is_scratch && !--s->lock_depth)
		(void)!lockf(s->lock, F_ULOCK, 0);
}

int64_t pc_db_file_size(const struct pc_store *store, const char *ending)
{
	__free char *path = pc_format("%s%s", store->path, ending);
	struct stat file;

	return stat(path, &file) ? 0 : file.st_size;
}

static int fail_to_open(const char *path)
{
	return pc_fail(errno, "cannot open %s: %m%s", path,
		       errno == EACCES ? "; run this with sudo, or see 'portcullis store --help'" :
					 "");
}

int pc_db_open_lock(struct pc_store *s)
{
	__free char *path = pc_format("%s/" PC_STORE_LOCK, s->directory);

	s->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return s->lock < 0 ? fail_to_open(path) : 0;
}

int pc_db_connect(struct pc_store *s)
{
	struct stat file;

	/*
	 * To open and close the file here would drop the locks of this process's other connections.
	 */
	if (stat(s->path, &file) || access(s->path, s->access == O_RDONLY ? R_OK : R_OK | W_OK))
		return fail_to_open(s->path);
	s->inode = file.st_ino;
	s->log_budget = 0;
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for each allocation */
	if (sqlite3_open_v2(s->path, &s->db,
			    SQLITE_OPEN_NOMUTEX | (s->access == O_RDONLY ? SQLITE_OPEN_READONLY :
									   SQLITE_OPEN_READWRITE),
			    NULL))
		return pc_db_fail(s);
	pc_db_wait_for_others(s, true);
	return pc_db_add_event_table(s);
}

void pc_db_disconnect(struct pc_store *s)
{
	pc_blocks_forget(s, true);
	pc_vec_each(cached, &s->cache) {
		sqlite3_finalize(cached->statement);
		free(cached->sql);
	}
	s->cache.len = 0;
	sqlite3_close(pc_take(s->db));
}

/* SQLite would make the file readable by all. Its side files copy the mode and the group. */
int pc_db_open_draft(const struct pc_store *store, struct pc_store **draft)
{
	__store struct pc_store *d = pc_db_new(store->directory, O_RDWR);
	int fd;

	free(d->path);
	d->path = pc_format("%s.new", store->path);
	d->lock_depth = 1; /* the other's lock covers it */
	fd = open(d->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail_to_open(d->path);
	close(fd);
	PC_TRY(pc_db_connect(d));
	*draft = pc_take(d);
	return 0;
}

/* It appears whole. Others may still have the side files of the one before, so those go first. */
static int make_file(struct pc_store *s)
{
	__free char *log = pc_format("%s-wal", s->path), *index = pc_format("%s-shm", s->path);
	__store struct pc_store *draft = NULL;
	int result = pc_db_open_draft(s, &draft);

	if (!draft)
		return result;
	PC_TRY(pc_db_create(draft, 0));
	PC_TRY(pc_db_execute(draft, "INSERT INTO rings VALUES ('" IDENTITY
				    "', random()); PRAGMA wal_checkpoint(TRUNCATE)"));
	pc_db_disconnect(draft);
	unlink(log);
	unlink(index);
	s->is_new = true;
	return rename(draft->path, s->path) ? pc_fail_errno("cannot create %s", s->path) : 0;
}

/*
 * The lock file has a size from the time that there is a store. A hole needs no room on the disk.
 */
static bool has_existed(const struct pc_store *s)
{
	struct stat file;

	return !fstat(s->lock, &file) && file.st_size;
}

static void note_existence(const struct pc_store *s)
{
	if (!has_existed(s))
		(void)!ftruncate(s->lock, 1);
}

static int create_if_missing(struct pc_store *s)
{
	int result;

	PC_TRY(pc_db_lock(s, true));
	result = pc_db_file_size(s, "") ? 0 : make_file(s);
	if (s->is_new && !result && has_existed(s))
		pc_say("warning: %s was gone or empty, so its events, its settings and its list of what is in quarantine begin anew",
		       s->path);
	pc_db_unlock(s);
	return result;
}

static int open_to_write(struct pc_store *s, bool create, bool in_use)
{
	if (!create && access(s->path, F_OK))
		return fail_to_open(s->path);
	PC_TRY(pc_db_open_lock(s));
	if (!pc_db_file_size(s, ""))
		PC_TRY(create_if_missing(s));
	note_existence(s);
	pc_db_use_reserve(s, false);
	PC_TRY(pc_db_connect(s));
	PC_TRY(pc_store_set_durable(s, false));
	PC_TRY(pc_db_execute(s, "PRAGMA journal_size_limit = 4194304"));
	return in_use ? pc_db_migrate_in_use(s) : pc_db_migrate(s);
}

struct pc_store *pc_db_new(const char *state_dir, int access)
{
	struct pc_store *s = pc_alloc(sizeof(*s));

	*s = (struct pc_store){ .path = pc_format("%s/events.db", state_dir),
				.directory = pc_strdup(state_dir),
				.access = access,
				.lock = -1 };
	return s;
}

static int open_store(const char *state_dir, int access, bool create, bool in_use,
		      struct pc_store **store)
{
	__store struct pc_store *s = pc_db_new(state_dir, access);

	PC_TRY(access == O_RDONLY ? pc_db_connect(s) ?: pc_db_check_current(s) :
				    open_to_write(s, create, in_use));
	pc_store_get_position(s, IDENTITY, &s->identity);
	*store = pc_take(s);
	return 0;
}

int pc_store_open(const char *state_dir, bool create, struct pc_store **store)
{
	return open_store(state_dir, O_RDWR, create, false, store);
}

int pc_store_open_in_use(const char *state_dir, struct pc_store **store)
{
	return open_store(state_dir, O_RDWR, false, true, store);
}

int pc_store_open_read_only(const char *state_dir, struct pc_store **store)
{
	return open_store(state_dir, O_RDONLY, false, false, store);
}

static bool is_replaced(const struct pc_store *s)
{
	struct stat file;

	return !s->is_scratch && (stat(s->path, &file) || file.st_ino != s->inode || !file.st_size);
}

/* One that was moved has its newest events in the log that it left behind. */
static void leave_old_file(struct pc_store *s)
{
	struct stat file;

	if (stat(s->path, &file) || file.st_ino != s->inode)
		sqlite3_wal_checkpoint_v2(s->db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
	sqlite3_db_config(s->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	pc_db_disconnect(s);
}

int pc_store_follow_replacement(struct pc_store *s)
{
	__store struct pc_store *next = NULL;
	struct pc_store old;

	if (s->lock_depth || !is_replaced(s))
		return 0;
	if (s->access != O_RDONLY)
		PC_TRY(pc_dir_create(s->directory, 0700));
	PC_TRY(open_store(s->directory, s->access, true, false, &next));
	pc_say("warning: %s has been removed or replaced; the record goes on in the new one",
	       s->path);
	old = *s;
	*s = *next;
	*next = old;
	s->generation = old.generation + 1;
	s->history = old.history + (s->identity != old.identity);
	pc_db_wait_for_others(s, true);
	pc_db_wait_for_others(next, false);
	leave_old_file(next);
	return pc_db_add_event_table(s); /* which had the address of the other */
}

unsigned int pc_store_generation(const struct pc_store *store)
{
	return store->generation;
}

unsigned int pc_store_history(const struct pc_store *store)
{
	return store->history;
}

uint64_t pc_store_identity(const struct pc_store *store)
{
	return store->identity;
}

bool pc_store_is_new(const struct pc_store *store)
{
	return store->is_new;
}

int pc_store_share(struct pc_store *store, gid_t group)
{
	static const char *const endings[] = { "", "-wal", "-shm" };
	const char *directory = store->directory;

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
	/* Those who may only read need the side files, and cannot make them. */
	if (store->db && pc_store_readers(store))
		sqlite3_file_control(store->db, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
	if (store->db && is_replaced(store))
		leave_old_file(store);
	pc_db_disconnect(store);
	if (store->remote)
		store->remote->free(store->remote);
	if (!store->is_scratch)
		pc_close_at(&store->lock);
	free(store->cache.items);
	free(store->imported.volume);
	free(store->directory);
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

	for (;;) {
		PC_TRY(pc_db_lock(store, wait));
		if (store->lock_depth > 1 || !is_replaced(store))
			break;
		pc_db_unlock(store);
		PC_TRY(pc_store_follow_replacement(store));
	}
	pc_db_wait_for_others(store, wait);
	result = pc_db_execute(store, "BEGIN IMMEDIATE");
	pc_db_wait_for_others(store, true);
	if (result)
		pc_db_unlock(store);
	return result;
}

int pc_store_end(struct pc_store *store, int result)
{
	if (result >= 0)
		result = pc_blocks_flush(store) ?: pc_db_execute(store, "COMMIT");
	if (result < 0) {
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
		pc_blocks_forget(store, true);
	}
	if (result < 0 || store->sharing == PC_SHARING_NOW)
		store->sharing = PC_SHARING_UNKNOWN;
	pc_db_unlock(store);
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

int pc_store_get_small_policy(struct pc_store *store, const char *digest, int64_t max,
			      json_t **document)
{
	__statement sqlite3_stmt *query = NULL;

	PC_TRY(pc_db_prepare(
		store, &query,
		"SELECT document FROM policies WHERE digest = ? AND length(document) <= ?", "ti",
		digest, max));
	PC_TRY(pc_db_step(store, query));
	*document = json_loads(pc_db_text(query, 0), JSON_ALLOW_NUL, NULL);
	return 0;
}

int pc_store_get_policy(struct pc_store *store, const char *digest, json_t **document)
{
	return pc_store_get_small_policy(store, digest, INT64_MAX, document);
}
