// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/retention.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/older_events.h"

#define CONTACTS_KEPT "4096" /* of a session that floods */
/* The labels alone can exceed the size limit. So many events stay, unless they are large. */
#define ALWAYS_KEPT 1000
#define ALWAYS_KEPT_BYTES (512 << 10)
#define FLOODERS_NEWEST 10 /* that it keeps */
#define EVENTS_PER_PAGE 8  /* that removing them changes, at the least; an older event takes one */
#define MINUTE (60 * PC_SECOND)

int pc_store_get_settings(struct pc_store *store, struct pc_store_settings *settings)
{
	json_auto_t *rows = json_array();
	const json_t *row;

	PC_TRY(pc_db_rows(store, rows, "SELECT max_size, max_age, mask_argv FROM settings", ""));
	row = json_array_get(rows, 0);
	*settings = (struct pc_store_settings){ pc_json_number(row, "max_size"),
						pc_json_number(row, "max_age"),
						pc_json_number(row, "mask_argv") };
	return 0;
}

int pc_store_set_settings(struct pc_store *store, const struct pc_store_settings *settings)
{
	return pc_db_run(store, "UPDATE settings SET max_size = ?, max_age = ?, mask_argv = ?",
			 "iii", settings->max_size, settings->max_age,
			 (int64_t)settings->mask_argv);
}

static int used_bytes(struct pc_store *store, int64_t *bytes)
{
	return pc_db_number(store, bytes,
			    "SELECT (page_count - freelist_count) * page_size"
			    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
			    "");
}

int pc_store_is_over(struct pc_store *store, int64_t limit, bool *is_over)
{
	int64_t bytes = 0;

	PC_TRY(used_bytes(store, &bytes));
	*is_over = bytes > limit;
	return 0;
}

struct session_sum {
	uint64_t session;
	struct pc_event_totals totals;
	int64_t bytes, stored_bytes;
};

typedef PC_VEC(struct session_sum) session_sums;

static struct session_sum *sum_of(session_sums *sums, uint64_t session)
{
	for (size_t i = sums->len; i--;)
		if (sums->items[i].session == session)
			return &sums->items[i];
	pc_vec_push(sums, (struct session_sum){ session });
	return &sums->items[sums->len - 1];
}

/* The events that are to go. */
struct doomed {
	PC_VEC(int64_t) ids;
	session_sums sums;
	int64_t latest;
	int64_t newest; /* it stays, or its id would be given out again, behind a follower's back */
	int64_t spared; /* so many are passed over first */
};

static void clear_doomed(struct doomed *doomed)
{
	free(doomed->ids.items);
	free(doomed->sums.items);
}

static int doom(const struct pc_event_row *event, void *context)
{
	struct doomed *doomed = context;

	if (doomed->spared-- > 0 || event->position == doomed->newest)
		return 0;
	pc_vec_push(&doomed->ids, event->position);
	pc_db_add_to_totals(&sum_of(&doomed->sums, event->session)->totals, event);
	doomed->latest = MAX(doomed->latest, event->time);
	return 0;
}

static int choose(struct pc_store *store, struct pc_scan_filter filter, int64_t spared,
		  struct doomed *doomed)
{
	doomed->spared = spared;
	filter.needed += spared;
	return pc_scan_each(store, &filter, doom, doomed);
}

/* Of the newest events, those of the session that has the most bytes among them. */
static int find_large_events(struct pc_store *store, struct session_sum *largest)
{
	struct pc_scan_filter newest = { .order = PC_BY_ARRIVAL,
					 .backwards = true,
					 .needed = ALWAYS_KEPT };
	__vec session_sums sums = { 0 };
	__scan struct pc_scan *scan = NULL;
	const struct pc_event_row *event;
	int result = 0;

	PC_TRY(pc_scan_new(store, &newest, &scan));
	for (int i = 0; i < ALWAYS_KEPT && (result = pc_scan_next(scan, &event)) > 0; i++) {
		struct session_sum *sum = sum_of(&sums, event->session);

		sum->totals.events++;
		sum->bytes += (int64_t)event->fields.len;
		sum->stored_bytes += (int64_t)pc_scan_size(scan);
		if (sum->bytes > largest->bytes)
			*largest = *sum;
	}
	return result < 0 ? result : 0;
}

/* How many events the session `s` has in the store, by the number of its newest. */
#define HELD                                                                                     \
	"coalesce((SELECT last_seq FROM session_blocks WHERE session = s.id ORDER BY block DESC" \
	" LIMIT 1), (SELECT seq FROM events WHERE session = s.id ORDER BY time DESC LIMIT 1))"   \
	" - ifnull((SELECT events FROM expired WHERE session = s.id), 0)"

/*
 * That is a session with over a quarter of all events or of the @limit, or with very large events.
 */
static int find_flooder(struct pc_store *store, const struct session_sum *largest, int64_t total,
			int64_t limit, int64_t *flooder)
{
	int64_t held = 0;

	PC_TRY(pc_db_number(store, &held, "SELECT " HELD " FROM (SELECT ? AS id) s", "i",
			    largest->session));
	if (largest->bytes > limit / 8 ||
	    (held > ALWAYS_KEPT && largest->totals.events &&
	     held * largest->stored_bytes / largest->totals.events > (uint64_t)limit / 4))
		*flooder = (int64_t)largest->session;
	return pc_db_number(store, flooder,
			    "SELECT id FROM (SELECT id, " HELD " AS count FROM sessions s"
			    " ORDER BY rowid DESC LIMIT 4096) WHERE count > ? ORDER BY count DESC",
			    "i", MAX(total / 4, ALWAYS_KEPT));
}

static int choose_of_flooder(struct pc_store *store, int64_t flooder, int64_t count,
			     struct doomed *doomed)
{
	struct pc_scan_filter own = { flooder,
				      .kinds = pc_kinds_with(PC_IS_ROUTINE) & PC_KINDS_QUIET,
				      .order = PC_BY_ARRIVAL, .backwards = true, .needed = count };

	PC_TRY(pc_db_run(
		store,
		"DELETE FROM contacts WHERE session = ?1 AND NOT shared AND host IN (SELECT host FROM contacts"
		" WHERE session = ?1 ORDER BY first LIMIT ?2 OFFSET " CONTACTS_KEPT ")",
		"ii", flooder, count));
	PC_TRY(choose(store, own, FLOODERS_NEWEST, doomed));
	own.kinds = ~pc_kinds_with(PC_IS_LASTING);
	own.backwards = false;
	return doomed->ids.len ? 0 : choose(store, own, ALWAYS_KEPT, doomed);
}

/*
 * A session that floods gives up its own events first, alerts last. Otherwise a flood would be a
 * way to erase what others, and it itself, did before.
 */
static int choose_by_size(struct pc_store *store, int64_t limit, int64_t count,
			  struct doomed *doomed)
{
	int64_t total = 0, flooder = 0, spare;
	struct session_sum largest = { 0 };

	PC_TRY(pc_db_number(store, &total, "SELECT ? - expired FROM settings", "i",
			    doomed->newest));
	PC_TRY(find_large_events(store, &largest));
	spare = largest.bytes > ALWAYS_KEPT_BYTES && total <= ALWAYS_KEPT + count ?
			total / 8 + 1 :
			total - ALWAYS_KEPT;
	if (spare <= 0)
		return 0;
	count = MIN(count, spare);
	PC_TRY(find_flooder(store, &largest, total, limit, &flooder));
	if (flooder)
		PC_TRY(choose_of_flooder(store, flooder, count, doomed));
	if (doomed->ids.len)
		return 0;
	return choose(store, (struct pc_scan_filter){ .order = PC_BY_ARRIVAL, .needed = count }, 0,
		      doomed);
}

static int remove_doomed(struct pc_store *store, struct doomed *doomed)
{
	pc_vec_each(sum, &doomed->sums)
		PC_TRY(pc_db_add_expired(store, sum->session, &sum->totals));
	PC_TRY(pc_db_run(store,
			 "UPDATE settings SET expired = expired + ?, horizon = max(horizon, ?)",
			 "ii", (int64_t)doomed->ids.len, doomed->latest));
	return pc_db_remove_events(store, doomed->ids.items, doomed->ids.len);
}

static const char remove_sessions[] =
	"CREATE TEMP TABLE IF NOT EXISTS doomed (id INTEGER PRIMARY KEY); DELETE FROM doomed;"
	"INSERT INTO doomed SELECT id FROM sessions s WHERE ended IS NOT NULL"
	" AND NOT EXISTS (SELECT 1 FROM events WHERE session = s.id)"
	" AND NOT EXISTS (SELECT 1 FROM session_blocks WHERE session = s.id);"
	"DELETE FROM edges WHERE reader IN doomed;"
	"DELETE FROM contacts WHERE session IN doomed;"
	"DELETE FROM summed_reads WHERE reader IN doomed;"
	"DELETE FROM doomed WHERE id IN (SELECT writer FROM labels);"
	"DELETE FROM sessions WHERE id IN doomed;"
	"DELETE FROM co_writers WHERE until < (SELECT min(earliest) FROM blocks);"
	"DELETE FROM expired WHERE session IN doomed;"
	"DELETE FROM generations WHERE session IN doomed;"
	"DELETE FROM policies WHERE digest NOT IN (SELECT policy_digest FROM generations) AND digest NOT IN"
	" (SELECT ifnull(json_extract(details, '$.policy_digest'), '') FROM sessions);";

/* This reads all labels, so it is done only now and then. */
static int expire_sessions(struct pc_store *store, int64_t now, int64_t interval)
{
	PC_TRY(pc_db_run(store, "UPDATE settings SET tidied = ?1 WHERE abs(?1 - tidied) > ?2", "ii",
			 now, interval));
	return sqlite3_changes(store->db) ? pc_db_execute(store, remove_sessions) : 0;
}

/* The time of the oldest event, or 0. */
static int find_oldest(struct pc_store *store, int64_t *time)
{
	return pc_db_number(store, time,
			    "SELECT min(time) FROM (SELECT min(time) AS time FROM events"
			    " UNION ALL SELECT min(earliest) FROM blocks)",
			    "");
}

int pc_store_expire(struct pc_store *store, int64_t limit, int64_t pages)
{
	int64_t now = pc_clock_now(CLOCK_REALTIME), oldest = 0, bytes = 0, older = 0, before, count;
	__cleanup(clear_doomed) struct doomed doomed = { 0 };
	struct pc_store_settings limits;

	PC_TRY(pc_store_get_settings(store, &limits));
	PC_TRY(find_oldest(store, &oldest));
	PC_TRY(used_bytes(store, &bytes));
	before = limits.max_age ? now - (int64_t)limits.max_age * PC_SECOND : 0;
	if ((!oldest || oldest >= before) && bytes <= limit)
		return 0;

	PC_TRY(pc_store_get_cursor(store, &doomed.newest));
	PC_TRY(pc_older_events_last_id(store, &older));
	count = older ? pages : pages * EVENTS_PER_PAGE;
	if (oldest < before)
		PC_TRY(choose(store,
			      (struct pc_scan_filter){ .until = before - 1, .needed = count }, 0,
			      &doomed));
	if (!doomed.ids.len && bytes > limit)
		PC_TRY(choose_by_size(store, limit, count, &doomed));
	PC_TRY(remove_doomed(store, &doomed));
	PC_TRY(expire_sessions(store, now,
			       bytes > limit && (int64_t)doomed.ids.len < count ?
				       MINUTE :
				       (PC_SECONDS_A_DAY * PC_SECOND)));
	return (int)doomed.ids.len;
}

int pc_store_statistics(struct pc_store *store, json_t **statistics)
{
	int64_t bytes = 0, newest = 0, oldest = 0, unmigrated = 0;
	json_auto_t *rows = json_array();

	PC_TRY(used_bytes(store, &bytes));
	PC_TRY(pc_store_get_cursor(store, &newest));
	PC_TRY(find_oldest(store, &oldest));
	PC_TRY(pc_store_count_unmigrated(store, &unmigrated));
	PC_TRY(pc_db_rows(
		store, rows,
		"SELECT ? AS size, ? - expired AS events, (SELECT count(*) FROM sessions) AS sessions,"
		" (SELECT count(*) FROM labels) AS labels, nullif(?, 0) AS oldest,"
		" min(?, ?2 - expired) AS unmigrated FROM settings",
		"iiii", bytes, newest, oldest, unmigrated));
	*statistics = json_incref(json_array_get(rows, 0));
	return 0;
}

int pc_store_count_expired(struct pc_store *store, uint64_t session, int64_t *count)
{
	return pc_db_number(store, count, "SELECT max(events) FROM expired WHERE session = ?", "i",
			    session);
}

int pc_store_horizon(struct pc_store *store, int64_t *time)
{
	return pc_db_number(store, time, "SELECT horizon FROM settings", "");
}

int pc_store_gaps(struct pc_store *store, json_t *rows)
{
	return pc_db_rows(store, rows, "SELECT reason FROM gaps", "");
}
