// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/co_writers.h"

#include "base/clock.h"
#include "store/older_events.h"

#define FOREVER INT64_MAX
#define GROUP_IN_KIND 0xffffffffLL

int pc_store_knows_co_writers(struct pc_store *store)
{
	int is_shared = pc_older_events_are_shared(store);

	return is_shared < 0 ? is_shared : !is_shared;
}

/* The id that events give the object. */
static int find_object(struct pc_store *store, const struct pc_object *object, uint64_t *id)
{
	__kept_statement sqlite3_stmt *row = NULL;

	PC_TRY(pc_db_reuse(store, &row, "SELECT key0, key1 FROM filesystems WHERE number = ?", "i",
			   (int64_t)object->filesystem));
	PC_TRY(pc_db_step(store, row));
	*id = pc_hash_name((__u64[]){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1) },
			   &(struct pc_hashed_name){ *object }, 0);
	return 0;
}

int pc_store_note_restoring(struct pc_store *store)
{
	return pc_db_run(store, "UPDATE settings SET restored = ?", "i",
			 pc_clock_now(CLOCK_REALTIME));
}

static int open_row(struct pc_store *store, uint64_t object, uint64_t slot,
		    const struct pc_label *label)
{
	return pc_db_run(
		store,
		"INSERT INTO co_writers VALUES (?1, ?2, ?3, ?4, max(?4, ifnull((SELECT restored FROM co_writers"
		" INDEXED BY co_writers_by_writer, settings WHERE writer = ?3 AND object = ?1 AND until < restored), 0)), ?5, ?6)"
		" ON CONFLICT DO UPDATE SET written = ?4, kind = ?6",
		"iiiiii", object, slot, label->writer,
		(int64_t)label->version - pc_clock_tai_offset(), FOREVER,
		(uint64_t)label->ignored_by << 32 | label->group);
}

/* No summed read stands for a tainted writer. */
int pc_db_note_slot(struct pc_store *store, const struct pc_label_key *key,
		    const struct pc_label *label)
{
	bool counts = label && pc_label_is_active(label) && !(label->flags & PC_LABEL_TAINTED);
	uint64_t object = 0;

	if (!key->slot || key->slot >= PC_LABEL_SLOTS_MAX)
		return 0;
	PC_TRY(find_object(store, &key->object, &object));
	PC_TRY(pc_db_run(
		store,
		"UPDATE OR REPLACE co_writers SET until = ?4 WHERE object = ?1 AND slot = ?2"
		" AND writer <> ?3 AND until = ?5",
		"iiiii", object, key->slot, counts ? label->writer : 0,
		pc_clock_now(CLOCK_REALTIME), FOREVER));
	return counts ? open_row(store, object, key->slot, label) : 0;
}

int pc_db_note_all_slots(struct pc_store *store)
{
	__statement sqlite3_stmt *rows = NULL;
	int result;

	PC_TRY(pc_db_prepare(store, &rows, "SELECT * FROM labels WHERE slot BETWEEN 1 AND ?", "i",
			     (int64_t)PC_LABEL_SLOTS_MAX));
	while ((result = pc_db_step(store, rows)) > 0) {
		struct pc_label_key key;
		struct pc_label label;

		pc_db_read_label(rows, &key, &label);
		PC_TRY(pc_db_note_slot(store, &key, &label));
	}
	return result;
}

/* The named writer has ended, so its labels have been stored. A repeat would add no writer. */
int pc_db_note_summed_read(struct pc_store *store, const struct pc_event_row *event, int64_t id)
{
	struct pc_event_keys keys = pc_event_keys_of(event->fields);

	return pc_db_run(
		store,
		"INSERT OR IGNORE INTO summed_reads SELECT ?1, ?2, ?3, ?4, ?5, ?6,"
		" iif(min(kind & ?7) = max(kind & ?7), min(kind & ?7), NULL), ?7"
		" FROM co_writers INDEXED BY co_writers_by_writer WHERE writer = ?5 AND object = ?3",
		"iiiiiii", id, event->session, keys.object, event->time, keys.writer,
		(int64_t)pc_packed_is(event->fields, "reason_code", "ignored"),
		pc_packed_has(event->fields, "directory") ? -1 : GROUP_IN_KIND);
}

int pc_db_rename_summed_read(struct pc_store *store, const struct pc_event_row *event,
			     uint64_t writer, struct pc_block *block)
{
	struct pc_event_row renamed = *event;
	json_auto_t *rows = json_array();
	__vec pc_buffer fields = { 0 };
	const json_t *row;

	PC_TRY(pc_db_rows(
		store, rows,
		"SELECT (SELECT name FROM sessions WHERE id = ?2) AS writer, max(written) AS at"
		" FROM co_writers INDEXED BY co_writers_by_writer"
		" WHERE object = ?1 AND writer = ?2 AND written <= ?3",
		"iii", pc_packed_id(event->fields, "object"), writer, event->time));
	row = json_array_get(rows, 0);
	pc_buffer_add(&fields, event->fields.bytes, event->fields.len);
	pc_pack_update(&fields, pc_event_writer_fields(writer, json_object_get(row, "writer"),
						       pc_json_number(row, "at"), false));
	renamed.fields = pc_packed_in(&fields);
	pc_block_add(block, event->position, &renamed);
	return 0;
}

int pc_store_has_summed_reads(struct pc_store *store)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(store, &found, "SELECT 1 FROM summed_reads LIMIT 1", ""));
	return (int)found;
}

int pc_store_shared_writes(struct pc_store *store, uint64_t writer, json_t *rows)
{
	__kept_statement sqlite3_stmt *found = NULL;
	int result;

	PC_TRY(pc_db_reuse(
		store, &found,
		"SELECT object, written, since, until, kind FROM co_writers w WHERE writer = ? AND EXISTS"
		" (SELECT 1 FROM summed_reads r WHERE r.object = w.object AND r.time BETWEEN since AND until)",
		"i", writer));
	while ((result = pc_db_step(store, found)) > 0) {
		int64_t until = sqlite3_column_int64(found, 3);

		json_array_append_new(
			rows,
			json_pack("[o,s,s,s?,I]", pc_json_from_id(sqlite3_column_int64(found, 0)),
				  pc_time_format(sqlite3_column_int64(found, 1)).text,
				  pc_time_format(sqlite3_column_int64(found, 2)).text,
				  until == FOREVER ? NULL : pc_time_format(until).text,
				  (json_int_t)sqlite3_column_int64(found, 4)));
	}
	return result;
}

int pc_store_summed_read(struct pc_store *store, int64_t id, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT reader, object, time, named, ignored, kind, mask FROM summed_reads WHERE event = ?",
		"i", id);
}

/* A row changes while its writer runs, and once more when it is closed. */
int pc_store_co_writers_since(struct pc_store *store, uint64_t object, int64_t time, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT object, writer, since, written, until, kind FROM co_writers WHERE object = ?1"
		" AND (until BETWEEN ?2 AND ?3 - 1 OR max(since, ifnull((SELECT ifnull(ended, ?3) FROM sessions"
		"  WHERE id = writer), 0)) >= ?2)",
		"iii", object, time, FOREVER);
}

static int64_t time_at(const json_t *row, size_t index, int64_t otherwise)
{
	pc_time_parse(json_string_value(json_array_get(row, index)) ?: "", &otherwise);
	return otherwise;
}

/* A scratch store knows no slots. The time keeps a writer's rows for one object apart. */
int pc_store_import_shared_writes(struct pc_store *store, uint64_t writer, const json_t *rows)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		const char *object = json_string_value(json_array_get(row, 0)) ?: "";

		PC_TRY(pc_db_run(store,
				 "REPLACE INTO co_writers VALUES (?1, ?4, ?2, ?3, ?4, ?5, ?6)",
				 "iiiiii", (uint64_t)strtoull(object, NULL, 16), writer,
				 time_at(row, 1, 0), time_at(row, 2, 0), time_at(row, 3, FOREVER),
				 (int64_t)json_integer_value(json_array_get(row, 4))));
	}
	return 0;
}
