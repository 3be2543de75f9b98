// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The store's format, as the steps that lead to it. */
#include "base/clock.h"
#include "store/older_events.h"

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

	/*
	 * What events are found by: a path or a host, a file's id, and the session that wrote it.
	 */
	"ALTER TABLE events ADD COLUMN subject TEXT;"
	"ALTER TABLE events ADD COLUMN object INTEGER;"
	"ALTER TABLE events ADD COLUMN writer INTEGER;"
	"UPDATE events SET subject = coalesce(json_extract(fields, '$.path'),"
	"  json_extract(fields, '$.name'), json_extract(fields, '$.addr'));"
	"CREATE INDEX events_by_subject ON events (subject, time) WHERE subject IS NOT NULL;"
	"DROP INDEX events_by_session; CREATE INDEX events_by_session ON events (session, time);"
	"CREATE INDEX events_by_object ON events (object) WHERE object IS NOT NULL;"
	"CREATE INDEX events_by_writer ON events (writer, session) WHERE writer IS NOT NULL;"
	"CREATE INDEX events_alerts ON events (session, type) WHERE alert;"
	"CREATE INDEX events_alerts_by_time ON events (time) WHERE alert;"
	"CREATE INDEX events_lost ON events (time) WHERE type = 'lost';"

	/* Sums of events. `written` is the time of the newest write that was consumed. */
	"CREATE TABLE edges (reader INTEGER NOT NULL, writer INTEGER NOT NULL,"
	"  first INTEGER NOT NULL, written INTEGER NOT NULL, consumes INTEGER NOT NULL,"
	"  foreigns INTEGER NOT NULL, last_foreign_event INTEGER,"
	"  exchanged INTEGER NOT NULL, PRIMARY KEY (reader, writer)) WITHOUT ROWID;"
	"CREATE INDEX edges_by_writer ON edges (writer);"
	"CREATE TABLE contacts (session INTEGER NOT NULL, host TEXT NOT NULL, first INTEGER NOT NULL,"
	"  last INTEGER NOT NULL, shared INTEGER NOT NULL, PRIMARY KEY (session, host)) WITHOUT ROWID;"
	"CREATE INDEX contacts_by_host ON contacts (host);"
	"CREATE INDEX contacts_shared ON contacts (host) WHERE shared;"
	"INSERT INTO contacts SELECT session, subject, min(time), max(time), 0 FROM events"
	"  WHERE type IN ('connect', 'server_name') AND verdict <> 'deny' AND subject IS NOT NULL"
	"  AND json_extract(fields, '$.inbound') IS NULL GROUP BY session, subject;"
	"CREATE TABLE volumes (name TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (name, path));"
	"INSERT OR IGNORE INTO volumes SELECT json_extract(value, '$.name'),"
	"  json_extract(value, '$.path') FROM policies, json_each(document, '$.volumes');"
	"INSERT OR IGNORE INTO volumes SELECT name, name FROM (SELECT json_extract(value, '$.volume')"
	"  AS name FROM sessions, json_each(details, '$.roots')) WHERE name LIKE '/%';"

	/* A store that holds events from before there was retention gets no limits. */
	"CREATE TABLE settings (max_size INTEGER, max_age INTEGER, mask_argv INTEGER,"
	"  expired INTEGER, horizon INTEGER, tidied INTEGER);"
	"INSERT INTO settings SELECT iif(old, 0, 4 << 30), iif(old, 0, 90 * 86400), 1, 0, 0, 0"
	"  FROM (SELECT EXISTS (SELECT 1 FROM events) AS old);"
	"CREATE TABLE expired (session INTEGER PRIMARY KEY, last_seq, events, denied, audited, alerts,"
	"  lost, lookups, connections, files, foreigns, consumes, secrets, taints);"
	"CREATE TABLE distrusted (session INTEGER PRIMARY KEY);"
	"CREATE TABLE quarantine (number INTEGER PRIMARY KEY AUTOINCREMENT, volume TEXT, fields TEXT);"
	"CREATE TABLE gaps (reason TEXT PRIMARY KEY);"

	/* The kernel's labels; see pc/label.h. */
	"CREATE TABLE filesystems (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, boot TEXT,"
	"  key0 INTEGER NOT NULL, key1 INTEGER NOT NULL, gap INTEGER NOT NULL, scheme INTEGER NOT NULL);"
	"CREATE TABLE homes (filesystem INTEGER, path TEXT, handle TEXT,"
	"  PRIMARY KEY (filesystem, path, handle));"
	"CREATE TABLE groups (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);"
	"CREATE TABLE labels (filesystem INTEGER, ino INTEGER, generation INTEGER, slot INTEGER,"
	"  writer INTEGER, version INTEGER, writer_group INTEGER, flags INTEGER, count INTEGER,"
	"  digests INTEGER, ctime INTEGER, home INTEGER,"
	"  PRIMARY KEY (filesystem, ino, generation, slot)) WITHOUT ROWID;",

	/* Every policy that a reloaded session has had. Its row describes only the newest. */
	"CREATE TABLE generations (session INTEGER, number INTEGER, policy_digest TEXT NOT NULL,"
	"  roots TEXT NOT NULL, PRIMARY KEY (session, number)) WITHOUT ROWID;"
	"ALTER TABLE sessions ADD COLUMN labels TEXT;",

	/*
	 * Events go into blocks; see block.h, block_index.h and older_events.h. From here on,
	 * `expired` in the settings also counts the ids that a large block has left unused.
	 */
	"CREATE TABLE blocks (block INTEGER PRIMARY KEY, earliest INTEGER, latest INTEGER,"
	"  kinds INTEGER, count INTEGER, last_id INTEGER, data BLOB);"
	"CREATE INDEX blocks_by_time ON blocks (earliest, latest, kinds);"
	"CREATE TABLE session_blocks (session INTEGER, block INTEGER, earliest INTEGER, latest INTEGER,"
	"  kinds INTEGER, first_seq INTEGER, last_seq INTEGER, PRIMARY KEY (session, block)) WITHOUT ROWID;"
	"CREATE TABLE block_index (bucket INTEGER, part INTEGER, entries BLOB,"
	"  PRIMARY KEY (bucket, part)) WITHOUT ROWID;"
	"CREATE TABLE unindexed (block INTEGER PRIMARY KEY);"
	"CREATE TABLE older_user (boot TEXT, process INTEGER, started INTEGER);"
	"CREATE TRIGGER older_writer BEFORE INSERT ON events WHEN EXISTS (SELECT 1 FROM blocks)"
	"  BEGIN SELECT RAISE(ABORT, 'a newer portcullis has taken it over'); END;"

	/* See co_writers.h. */
	"CREATE TABLE co_writers (object INTEGER, slot INTEGER, writer INTEGER, written INTEGER,"
	"  since INTEGER, until INTEGER, kind INTEGER,"
	"  PRIMARY KEY (object, slot, until, writer)) WITHOUT ROWID;"
	"ALTER TABLE settings ADD COLUMN restored INTEGER NOT NULL DEFAULT 0;"
	"CREATE INDEX co_writers_by_writer ON co_writers (writer, object);"
	"CREATE TABLE summed_reads (event INTEGER PRIMARY KEY, reader INTEGER, object INTEGER,"
	"  time INTEGER, named INTEGER, ignored INTEGER, kind INTEGER, mask INTEGER);"
	"CREATE UNIQUE INDEX summed_reads_by_reader ON summed_reads (reader, object, named, ignored);"
	"CREATE INDEX summed_reads_by_object ON summed_reads (object, time);",
};

/* A build of this format, once it has begun its session, can go on writing to all later ones. */
#define OLDEST_SHARER 2

int pc_db_version(struct pc_store *store)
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

static int apply_migrations(struct pc_store *store, int wanted)
{
	__free char *stamp = pc_format("PRAGMA user_version = %d", wanted);
	int version = pc_db_version(store);

	PC_TRY(version);
	for (int i = version; i < wanted; i++)
		PC_TRY(pc_db_execute(store, migrations[i]));
	if (version && version < PC_DB_FIRST_WITH_BLOCKS && wanted >= PC_DB_FIRST_WITH_BLOCKS)
		PC_TRY(pc_older_events_note_user(store));
	return pc_db_execute(store, stamp);
}

/* The first pragma lets the file shrink in place. It has an effect only on one that is new. */
int pc_db_create(struct pc_store *store, int version)
{
	int result, tries = PC_DB_TIMEOUT_MS;

	if (!store->is_scratch && !pc_db_file_size(store, ""))
		PC_TRY(pc_db_execute(store, "PRAGMA auto_vacuum = INCREMENTAL"));
	/* SQLite does not wait for a lock when it changes the journal mode. */
	while ((result = pc_db_execute(store, "PRAGMA journal_mode = WAL")) == -EBUSY && tries--)
		pc_clock_sleep(PC_MILLISECOND);
	PC_TRY(result);
	PC_TRY(pc_db_execute(store, "BEGIN IMMEDIATE"));
	result = apply_migrations(store, version ?: (int)PC_COUNT(migrations)) ?:
			 pc_db_execute(store, "COMMIT");
	if (result)
		sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
	return result;
}

int pc_db_migrate(struct pc_store *store)
{
	int result = pc_db_version(store);

	if (result < 0 || result == PC_COUNT(migrations))
		return result < 0 ? result : 0;
	PC_TRY(pc_db_lock(store, true));
	result = pc_db_create(store, 0);
	pc_db_unlock(store);
	return result;
}

int pc_db_migrate_in_use(struct pc_store *store)
{
	int version = pc_db_version(store);

	if (version >= 0 && version < OLDEST_SHARER)
		return pc_fail(
			ENOTSUP,
			"%s has an older format; an older portcullis is using it; let its sessions end",
			store->path);
	return pc_db_migrate(store);
}

int pc_db_check_current(struct pc_store *store)
{
	int version = pc_db_version(store);

	if (version >= 0 && version < (int)PC_COUNT(migrations))
		return pc_fail(ENOTSUP, "%s has an older format; run any command as root once",
			       store->path);
	return version < 0 ? version : 0;
}
