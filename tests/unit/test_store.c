// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sqlite3.h>
#include <sys/stat.h>

#include "base/text.h"
#include "events/decode.h"
#include "events/render.h"
#include "events/vocabulary.h"
#include "store/events.h"
#include "store/lineage.h"
#include "store/retention.h"
#include "store/sessions.h"
#include "store/space.h"
#include "unit/unit.h"

#define SESSION 0xf000000000000001 /* negative, as SQLite has it */

static int add_event(struct pc_store *store, uint64_t seq, int64_t time)
{
	json_auto_t *fields = json_pack("{s:s}", "name", "a.test");

	return pc_store_add_json_event(
		store, &(struct pc_event_row){ SESSION, seq, time, "dns", "deny", true }, fields);
}

static char *query(struct pc_store *store, struct pc_event_query *q)
{
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	CU_ASSERT_FALSE(pc_store_query_events(store, q, pc_render_json, out));
	fclose(out);
	return text;
}

TEST(what_is_stored_is_private_and_opens_again)
{
	json_auto_t *details = json_object();
	struct pc_session_row row = { SESSION, "it's \"x\"", "node", 1, .details = details };
	__session_row struct pc_session_row found = { 0 };
	__store struct pc_store *store = NULL;
	__free char *text = NULL;
	struct stat file;

	CU_ASSERT_FALSE(mkdir("kept", 0755));
	CU_ASSERT_EQUAL(pc_store_open("kept", false, &store), -ENOENT);
	CU_ASSERT_FALSE_FATAL(pc_store_open("kept", true, &store));
	CU_ASSERT_FALSE(pc_store_add_session(store, &row) || add_event(store, 1, 1500000000));
	CU_ASSERT(!stat("kept/events.db-wal", &file) && (file.st_mode & 0777) == 0600);
	pc_store_free(pc_take(store));

	CU_ASSERT_FALSE_FATAL(pc_store_open("kept", false, &store));
	CU_ASSERT(!pc_store_find_session(store, row.name, &found) && found.id == SESSION);
	text = query(store, &(struct pc_event_query){ .session = SESSION });
	ASSERT_TEXT(text,
		    "{\"v\":1,\"time\":\"1970-01-01T00:00:01.500000000Z\",\"node\":\"node\","
		    "\"session\":\"it's \\\"x\\\"\",\"session_id\":\"f000000000000001\",\"seq\":1,"
		    "\"type\":\"dns\",\"verdict\":\"deny\",\"alert\":true,\"name\":\"a.test\"}\n");
}

/* As the first release wrote it. */
static const char format_1[] =
	"CREATE TABLE sessions (id INTEGER NOT NULL UNIQUE, name TEXT NOT NULL, node TEXT NOT NULL,"
	"  started INTEGER NOT NULL, ended INTEGER, status INTEGER, details TEXT NOT NULL);"
	"CREATE TABLE events (id INTEGER PRIMARY KEY, session INTEGER NOT NULL,"
	"  seq INTEGER NOT NULL, time INTEGER NOT NULL, type TEXT NOT NULL,"
	"  verdict TEXT NOT NULL, alert INTEGER NOT NULL, fields TEXT NOT NULL);"
	"CREATE INDEX events_by_session ON events (session, seq);"
	"CREATE INDEX events_by_time ON events (time);"
	"CREATE TABLE policies (digest TEXT PRIMARY KEY, document TEXT NOT NULL);"
	"CREATE TABLE rings (ring TEXT PRIMARY KEY, position INTEGER NOT NULL);"
	"INSERT INTO sessions VALUES (7, 'old', 'node', 1, 9, 0, '{\"policy_digest\":\"d\",\"roots\":"
	"  [{\"volume\":\"/plain\",\"prefix\":\"\"},{\"volume\":\"cache\",\"prefix\":\"\"}]}');"
	"INSERT INTO policies VALUES ('d',"
	"  '{\"volumes\":[{\"path\":\"/srv\",\"name\":\"cache\"},{\"path\":\"plain\"}]}');"
	"INSERT INTO events VALUES (1, 7, 2, 5, 'file', 'allow', 0, '{\"volume\":\"cache\",\"path\":\"f\"}'),"
	"  (2, 7, 3, 6, 'connect', 'allow', 0, '{\"addr\":\"192.0.2.1\",\"name\":\"a.test\"}'),"
	"  (3, 7, 4, 7, 'exec', 'allow', 0, '{\"argv\":[\"\\u0000\"]}');"
	"PRAGMA user_version = 1;";

TEST(a_store_of_format_1_opens_whole_and_can_be_traced)
{
	json_auto_t *rows = json_array();
	__store struct pc_store *store = NULL;
	__free char *events = NULL, *found = NULL;
	sqlite3 *db = NULL;

	CU_ASSERT_FALSE_FATAL(mkdir("old", 0700) || sqlite3_open("old/events.db", &db) ||
			      sqlite3_exec(db, format_1, NULL, NULL, NULL) || sqlite3_close(db));
	CU_ASSERT_FALSE_FATAL(pc_store_open("old", false, &store));
	CU_ASSERT_EQUAL(pc_store_expire_batch(store), 0); /* though its events are from 1970 */
	events = query(store, &(struct pc_event_query){ 0 });
	ASSERT_HOLDS(events, "\"session\":\"old\",\"session_id\":\"0000000000000007\",\"seq\":2,"
			     "\"type\":\"file\",\"verdict\":\"allow\",\"alert\":false,"
			     "\"volume\":\"cache\",\"path\":\"f\"}\n");
	ASSERT_HOLDS(events, "\"argv\":[\"\\u0000\"]}\n");
	CU_ASSERT_FALSE(pc_store_volumes(store, rows) ||
			pc_store_hosts_since(store, 7, 0, 9, rows) ||
			pc_store_changes_at(store, "f", 9, rows));
	found = pc_json_dump(rows);
	ASSERT_HOLDS(found, "{\"name\":\"cache\",\"path\":\"/srv\"}");
	ASSERT_HOLDS(found, "{\"name\":\"/plain\",\"path\":\"/plain\"}");
	ASSERT_HOLDS(
		found,
		"{\"host\":\"a.test\"},{\"session_id\":\"0000000000000007\",\"type\":\"file\"");
}

TEST(a_follower_sees_a_late_event_with_an_early_time)
{
	struct pc_event_query q = { .order = PC_BY_ARRIVAL };
	__store struct pc_store *store = NULL;
	__free char *first = NULL, *second = NULL, *third = NULL;

	CU_ASSERT_FALSE_FATAL(mkdir("late", 0700) || pc_store_open("late", true, &store));
	CU_ASSERT_FALSE(add_event(store, 2, 20));
	first = query(store, &q);
	CU_ASSERT_FALSE(add_event(store, 1, 10));
	second = query(store, &q);
	third = query(store, &q);
	ASSERT_HOLDS(first, "\"seq\":2");
	CU_ASSERT(strstr(second, "\"seq\":1") && !strstr(second, "\"seq\":2"));
	ASSERT_TEXT(third, "");
}

TEST(a_failed_batch_leaves_neither_events_nor_a_position)
{
	__store struct pc_store *store = NULL;
	struct pc_event_totals totals;
	uint64_t position = 1;

	CU_ASSERT_FALSE_FATAL(mkdir("undone", 0700) || pc_store_open("undone", true, &store));
	CU_ASSERT_FALSE(pc_store_begin(store, true) || add_event(store, 1, 1) ||
			pc_store_set_position(store, "ring", 99));
	CU_ASSERT_EQUAL(pc_store_end(store, -EIO), -EIO);
	CU_ASSERT(!pc_store_get_position(store, "ring", &position) && !position);
	CU_ASSERT(!pc_store_get_totals(store, SESSION, &totals) && !totals.events);
}

TEST(records_that_overrun_are_refused_and_every_reason_has_words)
{
	struct pc_event event = { .type = PC_EVENT_DNS };
	struct pc_record record;

	CU_ASSERT(pc_record_read(&event, sizeof(event), &record));
	CU_ASSERT_FALSE(pc_record_read(&event, sizeof(event) - 1, &record));
	event.len[PC_PART_DETAIL] = 1;
	CU_ASSERT_FALSE(pc_record_read(&event, sizeof(event), &record));
	for (int reason = 0; reason < PC_REASONS; reason++)
		CU_ASSERT_PTR_NOT_NULL(pc_reasons[reason].code);
}
