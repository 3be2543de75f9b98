// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/labels.h"

#include "store/co_writers.h"
#include "store/database.h"

int pc_store_get_numbering(struct pc_store *store, json_t **numbering)
{
	json_auto_t *rows = json_array();

	PC_TRY(pc_db_rows(
		store, rows,
		"SELECT json_object("
		" 'filesystems', (SELECT json_group_array(json_array(number, name, boot, key0, key1, scheme)) FROM filesystems),"
		" 'homes', (SELECT json_group_array(json_array(filesystem, path, handle)) FROM homes),"
		" 'groups', (SELECT json_group_array(json_array(number, name)) FROM groups),"
		" 'distrusted', (SELECT json_group_array(session) FROM distrusted)) AS fields",
		""));
	*numbering = json_incref(json_array_get(rows, 0));
	return 0;
}

#define ITEM(n) "json_extract(value, '$[" #n "]')"

int pc_store_merge_numbering(struct pc_store *store, const json_t *numbering)
{
	static const char *const statements[] = {
		"REPLACE INTO filesystems SELECT " ITEM(0) ", " ITEM(1) ", " ITEM(2) ", " ITEM(
			3) ", " ITEM(4) ","
					" ifnull((SELECT gap FROM filesystems WHERE number = " ITEM(
						0) "), 0), " ITEM(5) " FROM json_each(?, '$.filesystems')",
		"REPLACE INTO homes SELECT " ITEM(0) ", " ITEM(1) ", " ITEM(
			2) " FROM json_each(?, '$.homes')",
		"REPLACE INTO groups SELECT " ITEM(0) ", " ITEM(1) " FROM json_each(?, '$.groups')",
		"REPLACE INTO distrusted SELECT value FROM json_each(?, '$.distrusted')",
	};
	__free char *text = pc_json_dump(numbering);

	for (size_t i = 0; i < PC_COUNT(statements); i++)
		PC_TRY(pc_db_run(store, statements[i], "t", text));
	return 0;
}

int pc_store_filesystems(struct pc_store *store, json_t *rows)
{
	return pc_db_rows(store, rows, "SELECT number FROM filesystems", "");
}

/* Numbers are random, so labels left in the kernel by a store that was deleted match nothing. */
int pc_store_filesystem(struct pc_store *store, const char *name, const char *boot, int64_t scheme,
			struct pc_filesystem_row *row)
{
	__statement sqlite3_stmt *query = NULL;

	PC_TRY(pc_db_run(
		store,
		"INSERT INTO filesystems VALUES ((random() & 0x7fffffff) + 2, ?, ?, random(), random(), 0, ?3)"
		" ON CONFLICT (name) DO UPDATE SET gap = 1, scheme = ?3 WHERE scheme <> ?3",
		"tti", name, boot, scheme));
	PC_TRY(pc_db_prepare(store, &query,
			     "SELECT number, key0, key1, gap FROM filesystems WHERE name = ?", "t",
			     name));
	PC_TRY(pc_db_step(store, query));
	*row = (struct pc_filesystem_row){
		sqlite3_column_int64(query, 0),
		{ sqlite3_column_int64(query, 1), sqlite3_column_int64(query, 2) },
		sqlite3_column_int64(query, 3),
	};
	return 0;
}

int pc_store_suspect_new_volumes(struct pc_store *store, const char *boot)
{
	return pc_db_run(store,
			 "REPLACE INTO rings VALUES ('labels lost', 1), ('labels lost' || ?, 1)",
			 "t", boot);
}

/* A filesystem that lasts for one boot cannot have had labels in an earlier one. */
int pc_store_is_new_volume_suspect(struct pc_store *store, uint32_t filesystem)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(
		store, &found,
		"SELECT 1 FROM rings, filesystems WHERE number = ? AND ring = 'labels lost' || ifnull(boot, '')",
		"i", (int64_t)filesystem));
	return (int)found;
}

int pc_store_set_gap(struct pc_store *store, uint32_t filesystem, uint64_t gap)
{
	return pc_db_run(
		store,
		"UPDATE filesystems SET gap = ?2 WHERE number = ?1 AND (gap = 0 OR gap > ?2)", "ii",
		(int64_t)filesystem, gap);
}

int pc_store_forget_filesystems(struct pc_store *store, const char *boot)
{
	PC_TRY(pc_db_run(
		store,
		"DELETE FROM labels WHERE filesystem IN (SELECT number FROM filesystems WHERE boot <> ?)",
		"t", boot));
	PC_TRY(pc_db_run(
		store,
		"DELETE FROM homes WHERE filesystem IN (SELECT number FROM filesystems WHERE boot <> ?)",
		"t", boot));
	return pc_db_run(store, "DELETE FROM filesystems WHERE boot <> ?", "t", boot);
}

int pc_store_put_volume_dir(struct pc_store *store, uint32_t filesystem, const char *path,
			    const char *handle, bool exists)
{
	return pc_db_run(
		store,
		exists ? "INSERT OR IGNORE INTO homes VALUES (?, ?, ?)" :
			 "DELETE FROM homes WHERE filesystem = ? AND path = ? AND handle = ?",
		"itt", (int64_t)filesystem, path, handle);
}

int pc_store_volume_dirs(struct pc_store *store, uint32_t filesystem, pc_strings *paths,
			 pc_strings *handles)
{
	__statement sqlite3_stmt *query = NULL;
	int result;

	PC_TRY(pc_db_prepare(store, &query, "SELECT path, handle FROM homes WHERE filesystem = ?",
			     "i", (int64_t)filesystem));
	while ((result = pc_db_step(store, query)) > 0) {
		pc_vec_push(paths, pc_strdup(pc_db_text(query, 0)));
		pc_vec_push(handles, pc_strdup(pc_db_text(query, 1)));
	}
	return result;
}

int pc_store_count_volume_dirs(struct pc_store *store, const char *path, int64_t *count)
{
	return pc_db_number(store, count, "SELECT count(*) FROM homes WHERE path = ?", "t", path);
}

/* The number is random, so that no label from a store that was lost is taken for this group's. */
int pc_store_group(struct pc_store *store, const char *name, uint32_t *number)
{
	int64_t found = 0;

	while (!found) {
		PC_TRY(pc_db_run(
			store,
			"INSERT OR IGNORE INTO groups VALUES ((random() & 0x3fffffff) + (1 << 30), ?)",
			"t", name));
		PC_TRY(pc_db_number(store, &found, "SELECT number FROM groups WHERE name = ?", "t",
				    name));
	}
	*number = found;
	return 0;
}

/* No byte of UTF-8 is 0xff. */
int pc_store_groups(struct pc_store *store, const char *prefix, json_t *rows)
{
	return pc_db_rows(store, rows,
			  "SELECT name, number FROM groups WHERE name >= ?1 AND name < ?1 || x'ff'",
			  "t", prefix);
}

int pc_store_put_label(struct pc_store *store, const struct pc_label_key *key,
		       const struct pc_label *label)
{
	int64_t filesystem = key->object.filesystem, generation = key->object.generation;

	PC_TRY(pc_db_note_slot(store, key, label));
	if (!label)
		return pc_db_run(
			store,
			"DELETE FROM labels WHERE filesystem = ? AND ino = ? AND generation = ? AND slot = ?",
			"iiii", filesystem, key->object.ino, generation, key->slot);
	return pc_db_run(store, "REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			 "iiiiiiiiiiii", filesystem, key->object.ino, generation, key->slot,
			 label->writer, label->version, (int64_t)label->group,
			 (int64_t)label->flags, (int64_t)label->count, (int64_t)label->ignored_by,
			 label->ctime, (int64_t)label->volume_id);
}

int pc_store_clear_labels(struct pc_store *store, uint32_t filesystem)
{
	return pc_db_run(store, "DELETE FROM labels WHERE filesystem = ?", "i",
			 (int64_t)filesystem);
}

void pc_db_read_label(sqlite3_stmt *row, struct pc_label_key *key, struct pc_label *label)
{
	int64_t c[12];

	for (size_t i = 0; i < PC_COUNT(c); i++)
		c[i] = sqlite3_column_int64(row, (int)i);
	*key = (struct pc_label_key){ { c[1], c[0], c[2] }, c[3] };
	*label = (struct pc_label){
		c[4], c[5], c[6], c[7], c[8], .ignored_by = c[9], .ctime = c[10], .volume_id = c[11]
	};
}

int pc_store_each_label(struct pc_store *store, uint32_t filesystem, const struct pc_object *object,
			pc_label_visitor *visit, void *context)
{
	__statement sqlite3_stmt *query = NULL;
	int result;

	if (object)
		PC_TRY(pc_db_prepare(
			store, &query,
			"SELECT * FROM labels WHERE filesystem = ? AND ino = ? AND generation = ?",
			"iii", (int64_t)filesystem, object->ino, (int64_t)object->generation));
	else
		PC_TRY(pc_db_prepare(store, &query, "SELECT * FROM labels WHERE filesystem = ?",
				     "i", (int64_t)filesystem));
	while ((result = pc_db_step(store, query)) > 0) {
		struct pc_label_key key;
		struct pc_label label;

		pc_db_read_label(query, &key, &label);
		PC_TRY(visit(&key, &label, context));
	}
	return result;
}
