/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The writers that an event with `many_writers` does not name.
 *
 * Such an event is a *summed read*. Each slot of a label but the head has a row here, which says
 * from when to when its writer had something in the object, and which outlasts the slot. A summed
 * read counts as a read from each of those who had something there at its time, and are of the same
 * *kind* as the writer that it names: of its group and, in a directory, with its `ignore` list.
 * Where that is not known, it counts for all.
 */
#pragma once

#include "events/types.h"
#include "pc/label.h"
#include "store/store.h"

struct pc_block;

/*
 * Returns whether it does; an older portcullis that shares the store keeps no such rows. In a
 * transaction.
 */
int pc_store_knows_co_writers(struct pc_store *store);

/* Returns whether it has any summed read. */
int pc_store_has_summed_reads(struct pc_store *store);

/* Call in a transaction, before earlier writers are put back: their rows begin anew from now. */
int pc_store_note_restoring(struct pc_store *store);

/*
 * Appends [object, written, since, until, kind] for each object with a summed read that @writer has
 * written.
 */
int pc_store_shared_writes(struct pc_store *store, uint64_t writer, json_t *rows);

/* Takes such @rows into a scratch store. */
int pc_store_import_shared_writes(struct pc_store *store, uint64_t writer, const json_t *rows);

/*
 * For a fleet: the row of the event with this @id, and an object's rows that may have changed since
 * @time.
 */
int pc_store_summed_read(struct pc_store *store, int64_t id, json_t *rows);
int pc_store_co_writers_since(struct pc_store *store, uint64_t object, int64_t time, json_t *rows);

/* The rest is for the store's own files. */

/* Summed reads `r`, each with each of its writers `w`, to be followed by conditions. */
#define PC_DB_SUMMED_BY_READER "summed_reads r CROSS JOIN co_writers w WHERE " PC_DB_SUMMED
#define PC_DB_SUMMED_BY_WRITER "co_writers w CROSS JOIN summed_reads r WHERE " PC_DB_SUMMED
#define PC_DB_SUMMED                                                 \
	"w.object = r.object AND r.time BETWEEN w.since AND w.until" \
	" AND w.writer NOT IN (r.reader, r.named) AND ifnull(w.kind & r.mask = r.kind, 1)"

/* A NULL @label says that the slot is gone. */
int pc_db_note_slot(struct pc_store *store, const struct pc_label_key *key,
		    const struct pc_label *label);

/* Notes all the slots that the store has. */
int pc_db_note_all_slots(struct pc_store *store);

int pc_db_note_summed_read(struct pc_store *store, const struct pc_event_row *event, int64_t id);

/* Adds to @block what the summed read @event would be if it named @writer. */
int pc_db_rename_summed_read(struct pc_store *store, const struct pc_event_row *event,
			     uint64_t writer, struct pc_block *block);
