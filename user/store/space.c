// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/space.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "store/database.h"
#include "store/older_events.h"
#include "store/retention.h"

#define MIB (1 << 20)
#define RESERVE_ENDING "-reserve"
#define RESERVE (2 * MIB)
#define LOG_MIN (MIB / 2)
#define LOG_USUAL (4 * MIB)
#define LOG_MAX (64 * MIB)
#define LOG_SHARE 32 /* of the limit */
#define READER_TIMEOUT_MS 200

struct space {
	int64_t file, log, disk, free;
	int64_t limit, log_budget;
};

static struct space measure(const struct pc_store *store)
{
	struct statvfs disk = { 0 };

	statvfs(store->directory, &disk);
	return (struct space){ pc_db_file_size(store, ""), pc_db_file_size(store, "-wal"),
			       (int64_t)(disk.f_blocks * disk.f_frsize),
			       (int64_t)(disk.f_bfree * disk.f_frsize) };
}

/* A store that is a small part of a full disk is not to blame, and gives up no event for it. */
static bool is_large(const struct space *space)
{
	return space->disk && space->file + space->log >= space->disk / 4;
}

void pc_db_use_reserve(const struct pc_store *store, bool shrinking)
{
	__free char *path = pc_format("%s" RESERVE_ENDING, store->path);
	struct space space = measure(store);

	if (space.free < LOG_MIN && (shrinking || is_large(&space)))
		unlink(path);
}

void pc_store_release_reserve(const char *state_dir)
{
	__store struct pc_store *store = pc_db_new(state_dir, O_RDWR);

	pc_db_use_reserve(store, true);
}

static void keep_reserve(const struct pc_store *store, const struct space *space)
{
	__free char *path = pc_format("%s" RESERVE_ENDING, store->path);
	__close int fd = -1;

	if (space->file + space->log < RESERVE / 2 || space->free < 2 * RESERVE ||
	    !access(path, F_OK))
		return;
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd >= 0 && posix_fallocate(fd, 0, RESERVE))
		unlink(path);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
	return value < low ? low : value > high ? high : value;
}

/* On a disk that it would fill, a store with a limit leaves a quarter of what it could take. */
static int plan(struct pc_store *store, struct space *space)
{
	struct pc_store_settings settings;
	int64_t fits, older;

	PC_TRY(pc_store_get_settings(store, &settings));
	PC_TRY(pc_older_events_last_id(store, &older));
	*space = measure(store);
	fits = (space->file + space->log + space->free) / 4 * 3;
	if (older && space->free > 2 * LOG_MIN) /* their migration is going to make room */
		fits = MAX(fits, space->file + space->log);
	space->limit = settings.max_size ? (int64_t)settings.max_size : INT64_MAX;
	if (settings.max_size && is_large(space) && fits < space->limit) {
		space->limit = fits;
		if (space->file > fits && !store->warned_of_disk)
			pc_say("warning: the disk of %s is nearly full, so events expire to keep it under %" PRId64
			       " MiB",
			       store->path, fits / MIB);
		store->warned_of_disk |= space->file > fits;
	}
	space->log_budget = clamp(space->limit / LOG_SHARE, LOG_MIN, LOG_USUAL);
	if (space->disk)
		space->log_budget =
			clamp((space->log + space->free) / 8, LOG_MIN, space->log_budget);
	return 0;
}

static int set_log_budget(struct pc_store *store, int64_t budget)
{
	__free char *pragmas =
		pc_format("PRAGMA secure_delete = FAST; PRAGMA wal_autocheckpoint = %" PRId64
			  "; PRAGMA journal_size_limit = %" PRId64,
			  budget / PC_DB_PAGE, budget + budget / 2);

	if (budget == store->log_budget)
		return 0;
	store->log_budget = budget;
	return pc_db_execute(store, pragmas);
}

static int empty_log(struct pc_store *store)
{
	int code = SQLITE_BUSY;

	pc_db_wait_for_others(store, false);
	for (int i = 0; i < READER_TIMEOUT_MS && code == SQLITE_BUSY; i++) {
		pc_clock_sleep(i ? PC_MILLISECOND : 0);
		code = sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL,
						 NULL);
	}
	pc_db_wait_for_others(store, true);
	if (code == SQLITE_BUSY)
		return pc_fail(
			ETXTBSY,
			"%s: another program has kept a transaction open, so its log cannot be reused; end that program",
			store->path);
	return code ? pc_db_fail(store) : 0;
}

static int count_pages(struct pc_store *store, int64_t *spare)
{
	return pc_db_number(
		store, spare,
		"SELECT freelist_count FROM pragma_freelist_count, pragma_auto_vacuum WHERE auto_vacuum",
		"");
}

/* Returns how many pages it has cut from the file. To move one can change several others. */
static int cut_file(struct pc_store *store, const struct space *space)
{
	__free char *pragma = pc_format("PRAGMA incremental_vacuum(%" PRId64 ")",
					space->log_budget / PC_DB_PAGE / 4);
	int64_t before = 0, after = 0;

	PC_TRY(count_pages(store, &before));
	PC_TRY(pc_db_execute(store, pragma));
	PC_TRY(count_pages(store, &after));
	return (int)(before - after);
}

/* Call with the lock. */
static int prepare(struct pc_store *store, struct space *space)
{
	pc_db_use_reserve(store, false);
	PC_TRY(plan(store, space));
	PC_TRY(set_log_budget(store, space->log_budget));
	keep_reserve(store, space);
	/* Other transactions may be larger, as one that copies all labels is. */
	if (space->log > 2 * clamp(space->limit / LOG_SHARE, LOG_MIN, LOG_MAX) ||
	    (space->log > LOG_MIN && space->free < LOG_MIN))
		return empty_log(store);
	return 0;
}

static int expire(struct pc_store *store, const struct space *space, bool *is_over)
{
	int removed;

	PC_TRY(pc_store_begin(store, true));
	removed = pc_store_expire(store, space->limit, space->log_budget / PC_DB_PAGE);
	PC_TRY(pc_store_end(store, removed));
	PC_TRY(pc_store_is_over(store, space->limit, is_over));
	return removed;
}

/* Returns whether it has to go on before more is added. */
static int take_step(struct pc_store *store, struct space *space)
{
	bool is_over;
	int removed;

	PC_TRY(prepare(store, space));
	PC_TRY(removed = expire(store, space, &is_over));
	if (removed)
		return is_over;
	if (space->file - 2 * space->log_budget > space->limit)
		PC_TRY(cut_file(store, space));
	return false;
}

int pc_store_make_room(struct pc_store *store, bool wait)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + PC_SECOND / 10;
	struct space space = { 0 };
	int result;

	PC_TRY(pc_store_follow_replacement(store));
	do {
		if (!wait && pc_clock_now(CLOCK_MONOTONIC) > deadline)
			return pc_fail(EBUSY, "%s is still over its limit", store->path);
		PC_TRY(pc_db_lock(store, wait));
		result = take_step(store, &space);
		pc_db_unlock(store);
	} while (result > 0);
	store->room = space.log_budget;
	return result;
}

bool pc_store_has_room(const struct pc_store *store)
{
	return store->room > 0;
}

void pc_store_let_others_write(void)
{
	pc_clock_sleep(3 * PC_MILLISECOND);
}

int pc_store_expire_batch(struct pc_store *store)
{
	struct space space;
	bool is_over;
	int result;

	PC_TRY(pc_db_lock(store, true));
	result = prepare(store, &space) ?: expire(store, &space, &is_over);
	pc_db_unlock(store);
	return result;
}

/* A file from before 0.3 cannot shrink in place until it has been copied once. */
static int shrink(struct pc_store *store)
{
	struct space space;
	int64_t in_place = 0;
	int result;

	PC_TRY(pc_db_number(store, &in_place, "PRAGMA auto_vacuum", ""));
	if (!in_place)
		PC_TRY(pc_db_execute(store, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM"));
	do
		result = prepare(store, &space) ?: cut_file(store, &space);
	while (result > 0);
	return result ?: empty_log(store);
}

int pc_store_shrink(struct pc_store *store)
{
	int result;

	PC_TRY(pc_db_lock(store, true));
	result = shrink(store);
	pc_db_unlock(store);
	return result;
}
