// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/quarantine.h"

#include "base/text.h"
#include "store/database.h"

int pc_store_add_quarantined(struct pc_store *store, const char *volume, const json_t *entry,
			     int64_t *number)
{
	__free char *text = pc_json_dump(entry);

	PC_TRY(pc_db_run(store, "INSERT INTO quarantine VALUES (NULL, ?, ?)", "tt", volume, text));
	*number = sqlite3_last_insert_rowid(store->db);
	return 0;
}

int pc_store_remove_quarantined(struct pc_store *store, int64_t number)
{
	return pc_db_run(store, "DELETE FROM quarantine WHERE number = ?", "i", number);
}

int pc_store_quarantined(struct pc_store *store, const char *volume, json_t *rows)
{
	return pc_db_rows(
		store, rows,
		"SELECT number, fields FROM quarantine WHERE volume = ? ORDER BY number DESC", "t",
		volume);
}

int pc_store_is_quarantined(struct pc_store *store, int64_t number)
{
	int64_t found = 0;

	PC_TRY(pc_db_number(store, &found, "SELECT count(*) FROM quarantine WHERE number = ?", "i",
			    number));
	return found > 0;
}

int pc_store_set_distrust(struct pc_store *store, uint64_t session, bool distrusted)
{
	return pc_db_run(store,
			 distrusted ? "INSERT OR IGNORE INTO distrusted VALUES (?)" :
				      "DELETE FROM distrusted WHERE session = ?",
			 "i", session);
}

int pc_store_distrusted(struct pc_store *store, json_t *rows)
{
	return pc_db_rows(store, rows, "SELECT session AS id FROM distrusted", "");
}
