// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/label_backup.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "files/labels.h"
#include "loader/maps.h"
#include "sys/process.h"

/* bpffs allows no dot in a name. */
#define SERIAL "label-serial"
#define NUMBERING "label-numbering"
#define CLOCK_SLACK 2 /* seconds */

static uint64_t read_serial(const char *directory)
{
	__free char *path = pc_format("%s/" SERIAL, directory);
	__free char *text = pc_file_read_link(AT_FDCWD, path);

	return text ? strtoull(text, NULL, 10) : 0;
}

static int write_serial(const char *directory, uint64_t serial)
{
	__free char *path = pc_format("%s/" SERIAL, directory),
		    *text = pc_format("%" PRIu64, serial);

	return pc_file_put_link(path, text);
}

static void warn_of_loss(void)
{
	pc_say("warning: the store has lost file labels, so the files that had them count as foreign; 'portcullis volume accept' trusts them again");
}

static int is_stored(const void *number, size_t size, const void *value, void *rows)
{
	json_auto_t *row = json_pack("{s:I}", "number", (json_int_t) * (const uint32_t *)number);

	return pc_json_contains(rows, row) ? 0 : -ENODATA;
}

/* An earlier version kept no backup, so the kernel may be the only one to know of a filesystem. */
static int check_for_strays(const struct pc_instance *instance, struct pc_store *store,
			    json_t *rows)
{
	if (pc_map_each(instance, "label_systems", is_stored, rows) != -ENODATA)
		return 0;
	warn_of_loss();
	return pc_store_suspect_new_volumes(store, pc_boot_id());
}

static int open_gaps(const struct pc_instance *instance, struct pc_store *store, const json_t *rows,
		     uint64_t since)
{
	size_t in_kernel = 0;

	for (size_t i = 0; i < json_array_size(rows); i++) {
		uint32_t number = pc_json_number(json_array_get(rows, i), "number");

		if (!pc_map_get(instance, "label_systems", &number, &(struct pc_filesystem){ 0 }))
			in_kernel++;
		else
			PC_TRY(pc_store_set_gap(store, number, since));
	}
	if (in_kernel < json_array_size(rows))
		warn_of_loss();
	return in_kernel > 0;
}

static int merge_numbering(const struct pc_instance *instance, struct pc_store *store)
{
	__free char *pin = pc_format("%s/" NUMBERING, instance->pin_dir),
		    *file = pc_format("%s/" NUMBERING, instance->state_dir);
	json_auto_t *numbering = pc_pinned_json(pin) ?: json_load_file(file, 0, NULL);

	if (numbering)
		return pc_store_merge_numbering(store, numbering);
	warn_of_loss();
	return pc_store_suspect_new_volumes(store, pc_boot_id());
}

int pc_label_backup_restore(const struct pc_instance *instance, struct pc_store *store)
{
	uint64_t pinned = read_serial(instance->pin_dir), beside = read_serial(instance->state_dir);
	uint64_t serial = pinned > beside ? pinned : beside, stored;
	json_auto_t *rows = json_array();
	bool is_behind;

	PC_TRY(pc_store_get_position(store, PC_LABELS_SERIAL, &stored));
	is_behind = stored < serial || stored == PC_LABELS_DAMAGED;
	if (stored && !is_behind)
		return false;
	if (is_behind)
		PC_TRY(merge_numbering(instance, store));
	PC_TRY(pc_store_filesystems(store, rows));
	PC_TRY(check_for_strays(instance, store, rows));
	PC_TRY(pc_store_set_position(store, PC_LABELS_SERIAL,
				     serial ?: (uint64_t)pc_clock_now(CLOCK_REALTIME)));
	if (!is_behind)
		return false;
	return open_gaps(instance, store, rows,
			 stored > PC_LABELS_DAMAGED ? stored / PC_SECOND - CLOCK_SLACK : 1);
}

bool pc_label_backup_is_missing(const struct pc_instance *instance, struct pc_store *store)
{
	json_auto_t *rows = json_array();

	return !read_serial(instance->state_dir) && !pc_store_filesystems(store, rows) &&
	       json_array_size(rows);
}

static int write_numbering(const char *path, const json_t *numbering)
{
	__free char *draft = pc_format("%s.new", path);
	__close int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || json_dumpfd(numbering, fd, JSON_COMPACT) || fsync(fd) || rename(draft, path))
		return pc_fail_errno("cannot write %s", path);
	return 0;
}

static int open_gap_if_suspect(const struct pc_instance *instance, struct pc_store *store,
			       uint32_t filesystem)
{
	struct pc_relabel request = { .stat.object.filesystem = filesystem,
				      .version = 1,
				      .op = PC_RELABEL_OPEN_GAP };
	__labels struct pc_labels labels = PC_LABELS_INIT;
	int is_suspect = pc_store_is_new_volume_suspect(store, filesystem);

	if (is_suspect <= 0)
		return is_suspect;
	PC_TRY(pc_store_set_gap(store, filesystem, 1));
	if (pc_map_get(instance, "label_systems", &filesystem, &(struct pc_filesystem){ 0 }))
		return 0;
	return pc_labels_open(&labels, instance) ?: pc_labels_change(&labels, &request);
}

/* A volume that the backup does not know may be one whose labels were lost with its name. */
static int check_new_volumes(const struct pc_instance *instance, struct pc_store *store,
			     const json_t *known, const json_t *numbering)
{
	json_t *volume;
	size_t i;

	json_array_foreach(json_object_get(numbering, "homes"), i, volume)
		if (!pc_json_contains(json_object_get(known, "homes"), volume))
			PC_TRY(open_gap_if_suspect(instance, store,
						   json_integer_value(json_array_get(volume, 0))));
	return 0;
}

int pc_label_backup_save(const struct pc_instance *instance, struct pc_store *store)
{
	__free char *pin = pc_format("%s/" NUMBERING, instance->pin_dir),
		    *file = pc_format("%s/" NUMBERING, instance->state_dir);
	json_auto_t *pinned = pc_pinned_json(pin), *beside = json_load_file(file, 0, NULL),
		    *numbering = NULL;
	uint64_t now = pc_clock_now(CLOCK_REALTIME), serial;

	PC_TRY(pc_store_get_numbering(store, &numbering));
	if (instance->pins >= 0 && !json_equal(pinned, numbering))
		PC_TRY(pc_pin_json(pin, numbering));
	if (!json_equal(beside, numbering)) {
		PC_TRY(check_new_volumes(instance, store, beside, numbering));
		PC_TRY(write_numbering(file, numbering));
	}
	PC_TRY(pc_store_get_position(store, PC_LABELS_SERIAL, &serial));
	serial = now > serial ? now : serial + 1;
	PC_TRY(pc_store_set_position(store, PC_LABELS_SERIAL, serial));
	if (instance->pins >= 0)
		PC_TRY(write_serial(instance->pin_dir, serial));
	return write_serial(instance->state_dir, serial);
}
