// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/label_journal.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "files/label_backup.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "store/quarantine.h"

#define BATCH_MAX 65536
#define RECENT 16
#define BACKLOG (1 << 20)
#define INTERVAL PC_SECOND

struct pc_label_journal *pc_label_journal_new(struct pc_instance *instance, struct pc_store *store)
{
	struct pc_label_journal *j = pc_alloc(sizeof(*j));

	*j = (struct pc_label_journal){ instance, store, .labels = PC_LABELS_INIT,
					.saved_at = pc_clock_now(CLOCK_MONOTONIC) };
	return j;
}

void pc_label_journal_free(struct pc_label_journal *j)
{
	if (!j)
		return;
	pc_ring_free(j->ring);
	pc_labels_close(&j->labels);
	free(j);
}

/* Returns whether there is a table. */
static int open_table(struct pc_label_journal *j)
{
	if (!j->ring && pc_prog_group_is_loaded(j->instance, PC_PROGS_LABELS)) {
		pc_labels_close(&j->labels);
		PC_TRY(pc_labels_open(&j->labels, j->instance));
		PC_TRY(pc_ring_open(j->instance, "label_journal", &j->ring));
	}
	return j->ring != NULL;
}

static bool is_due(struct pc_label_journal *j)
{
	uint64_t backlog = open_table(j) > 0 ? pc_ring_end(j->ring) - pc_ring_start(j->ring) : 0;

	return (j->ring && j->store_generation != pc_store_generation(j->store)) ||
	       backlog > BACKLOG ||
	       (backlog && pc_clock_now(CLOCK_MONOTONIC) - j->saved_at > INTERVAL);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_keys(const void *left, const void *right)
{
	const struct pc_label_key *a = left, *b = right;

	return ORDER(a->object.ino, b->object.ino)		 ?:
		       ORDER((int64_t)a->slot, (int64_t)b->slot) ?:
								   memcmp(a, b, sizeof(*a));
}

typedef PC_VEC(struct pc_label_key) label_keys;

/* One call changes the same few entries several times. */
static bool is_among_last(const label_keys *keys, const struct pc_label_key *key)
{
	for (size_t back = 1; back <= RECENT && back <= keys->len; back++)
		if (!memcmp(&keys->items[keys->len - back], key, sizeof(*key)))
			return true;
	return false;
}

static int save_batch(struct pc_label_journal *j, uint64_t end)
{
	__vec label_keys keys = { 0 };
	struct pc_label label;
	const void *record;
	size_t len;

	while (keys.len < BATCH_MAX && j->position < end &&
	       pc_ring_next(j->ring, &j->position, &record, &len))
		if (len == sizeof(struct pc_label_key) && !is_among_last(&keys, record))
			pc_vec_push(&keys, *(const struct pc_label_key *)record);
	if (keys.len)
		qsort(keys.items, keys.len, sizeof(*keys.items), compare_keys);
	pc_vec_each(key, &keys)
		if (key == keys.items || compare_keys(key, key - 1))
			PC_TRY(pc_store_put_label(j->store, key,
						  pc_labels_get(&j->labels, key, &label) ? &label :
											   NULL));
	return 0;
}

static int save_gap(const void *number, size_t size, const void *value, void *store)
{
	const struct pc_filesystem *system = value;

	return system->gap ? pc_store_set_gap(store, *(const uint32_t *)number, system->gap) : 0;
}

static int clear_filesystem(const void *number, size_t size, const void *value, void *store)
{
	return pc_store_clear_labels(store, *(const uint32_t *)number);
}

struct entry {
	struct pc_label_key key;
	struct pc_label label;
};

/* The store takes entries several times faster in its own order than in the table's. */
struct copy {
	struct pc_store *store;
	PC_VEC(struct entry) entries;
};

static int flush(struct copy *copy)
{
	if (copy->entries.len)
		qsort(copy->entries.items, copy->entries.len, sizeof(struct entry), compare_keys);
	pc_vec_each(entry, &copy->entries)
		PC_TRY(pc_store_put_label(copy->store, &entry->key, &entry->label));
	copy->entries.len = 0;
	return 0;
}

static int copy_label(const void *key, size_t size, const void *label, void *context)
{
	struct copy *copy = context;

	pc_vec_push(&copy->entries, (struct entry){ *(const struct pc_label_key *)key,
						    *(const struct pc_label *)label });
	return copy->entries.len < BATCH_MAX ? 0 : flush(copy);
}

static int copy_table(struct pc_label_journal *j)
{
	struct copy copy = { j->store };
	int result = pc_map_each(j->instance, "label_systems", clear_filesystem, j->store) ?:
			     pc_map_each(j->instance, "labels", copy_label, &copy)	   ?:
			     flush(&copy);

	free(copy.entries.items);
	return result;
}

/*
 * Once the journal has missed a change, the whole table is copied at a session's end, and what it
 * holds until then is of no use. The count of misses made up for is kept like a ring's position.
 */
static int make_up_for_misses(struct pc_label_journal *j, bool now)
{
	__free char *name = pc_format("%s/misses", pc_ring_name(j->ring));
	uint64_t misses, made_up;

	PC_TRY(pc_map_get(j->instance, "label_misses", &(uint32_t){ 0 }, &misses));
	PC_TRY(pc_store_get_position(j->store, name, &made_up));
	if (misses == made_up)
		return 0;
	j->position = pc_ring_end(j->ring);
	return now ? copy_table(j) ?: pc_store_set_position(j->store, name, misses) : 0;
}

int pc_label_journal_catch_up(struct pc_label_journal *j)
{
	int must_copy = pc_label_backup_restore(j->instance, j->store);

	if (must_copy <= 0)
		return must_copy;
	PC_TRY(copy_table(j));
	return pc_map_each(j->instance, "label_systems", save_gap, j->store);
}

/* To look at an entry twice does no harm, so the ring's position need not be stored. */
static int save_changes(struct pc_label_journal *j, bool whole)
{
	int result = open_table(j);
	uint64_t end;

	if (result <= 0)
		return result;
	PC_TRY(pc_label_journal_catch_up(j));
	j->saved_at = pc_clock_now(CLOCK_MONOTONIC);
	j->position = pc_ring_start(j->ring);
	end = pc_ring_end(j->ring);
	PC_TRY(make_up_for_misses(j, whole));
	do
		PC_TRY(save_batch(j, end));
	while (whole && j->position < end);
	return pc_map_each(j->instance, "label_systems", save_gap, j->store);
}

static int save(struct pc_label_journal *j, bool whole)
{
	PC_TRY(pc_store_begin(j->store, whole));
	PC_TRY(pc_store_end(j->store, save_changes(j, whole)));
	j->store_generation = pc_store_generation(j->store);
	if (j->ring)
		pc_ring_release(j->ring, j->position);
	return 0;
}

int pc_label_journal_save(struct pc_label_journal *j)
{
	return save(j, true);
}

int pc_label_journal_save_if_due(struct pc_label_journal *j)
{
	return is_due(j) ? save(j, false) : 0;
}

/* What did not fit might be of any age, and the store must not take it for deleted. */
static int restore_label(const struct pc_label_key *key, const struct pc_label *label, void *labels)
{
	if (pc_labels_put(labels, key, label))
		return 0;
	return pc_fail(
		errno,
		"its stored labels do not fit the kernel's table: %m; run 'portcullis unload', and set PORTCULLIS_MAX_LABELS higher");
}

static int restore_distrust(struct pc_label_journal *j)
{
	json_auto_t *rows = json_array();

	PC_TRY(pc_store_distrusted(j->store, rows));
	for (size_t i = 0; i < json_array_size(rows); i++)
		PC_TRY(pc_map_put(j->instance, "label_distrusted",
				  &(uint64_t){ pc_json_id(json_array_get(rows, i), "id") },
				  &(uint32_t){ 1 }));
	return 0;
}

static int begin_epoch(const void *number, size_t size, const void *value, void *labels)
{
	return pc_labels_change(
		labels, &(struct pc_relabel){ .stat.object.filesystem = *(const uint32_t *)number,
					      .op = PC_RELABEL_NEW_EPOCH });
}

int pc_label_journal_distrust_now(struct pc_label_journal *j, uint64_t session, bool distrusted)
{
	int is_loaded = open_table(j);

	if (is_loaded <= 0)
		return is_loaded;
	PC_TRY(pc_map_put(j->instance, "label_distrusted", &session,
			  distrusted ? &(uint32_t){ 1 } : NULL));
	return pc_map_each(j->instance, "label_systems", begin_epoch, &j->labels) ?: true;
}

int pc_label_journal_distrust(struct pc_label_journal *j, uint64_t session, bool distrusted)
{
	PC_TRY(open_table(j));
	PC_TRY(pc_label_journal_catch_up(j));
	PC_TRY(pc_store_set_distrust(j->store, session, distrusted));
	PC_TRY(pc_label_backup_save(j->instance, j->store));
	PC_TRY(pc_label_journal_distrust_now(j, session, distrusted));
	return 0;
}

int pc_label_journal_restore(struct pc_label_journal *j, const struct pc_filesystem_row *filesystem)
{
	struct pc_filesystem system = { .gap = filesystem->gap };
	int result = pc_map_get(j->instance, "label_systems", &filesystem->number, &system);

	if (result != -ENOENT)
		return result;
	PC_TRY(open_table(j));
	PC_TRY(restore_distrust(j));
	PC_TRY(pc_store_each_label(j->store, filesystem->number, NULL, restore_label, &j->labels));
	return pc_map_put(j->instance, "label_systems", &filesystem->number, &system);
}

int pc_label_journal_open_gap(struct pc_label_journal *j, uint32_t filesystem, uint64_t since)
{
	struct pc_relabel request = { .stat.object.filesystem = filesystem,
				      .version = since,
				      .op = PC_RELABEL_OPEN_GAP };
	int result = open_table(j);

	PC_TRY(result);
	PC_TRY(pc_label_journal_catch_up(j));
	PC_TRY(pc_store_set_gap(j->store, filesystem, since));
	return result ? pc_labels_change(&j->labels, &request) : 0;
}
