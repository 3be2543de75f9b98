// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/label_backup.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "loader/maps.h"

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

static int open_gaps(const struct pc_instance *instance, struct pc_store *store, uint64_t since)
{
	json_auto_t *rows = json_array();
	bool kernel_has_some = false, has_warned = false;

	PC_TRY(pc_store_filesystems(store, rows));
	for (size_t i = 0; i < json_array_size(rows); i++) {
		uint32_t number = pc_json_number(json_array_get(rows, i), "number");

		if (!pc_map_get(instance, "label_systems", &number, &(struct pc_filesystem){ 0 })) {
			kernel_has_some = true;
			continue;
		}
		if (!has_warned)
			pc_say("warning: the store has lost file labels, so the files that had them count as foreign; 'portcullis volume accept' trusts them again");
		has_warned = true;
		PC_TRY(pc_store_set_gap(store, number, since));
	}
	return kernel_has_some;
}

int pc_label_backup_restore(const struct pc_instance *instance, struct pc_store *store)
{
	uint64_t pinned = read_serial(instance->pin_dir), beside = read_serial(instance->state_dir);
	uint64_t serial = pinned > beside ? pinned : beside, stored;
	__free char *pin = pc_format("%s/" NUMBERING, instance->pin_dir),
		    *file = pc_format("%s/" NUMBERING, instance->state_dir);
	json_auto_t *numbering = NULL;

	PC_TRY(pc_store_get_position(store, PC_LABELS_SERIAL, &stored));
	if (stored >= serial)
		return false;
	numbering = pc_pinned_json(pin) ?: json_load_file(file, 0, NULL);
	if (!numbering)
		return pc_fail(
			EIO,
			"the store has lost file labels, and %s cannot be read; to trust all that is in the volumes, remove %s/" SERIAL,
			file, instance->state_dir);
	PC_TRY(pc_store_merge_numbering(store, numbering));
	PC_TRY(pc_store_set_position(store, PC_LABELS_SERIAL, serial));
	return open_gaps(instance, store, stored ? stored / PC_SECOND - CLOCK_SLACK : 1);
}

static int write_numbering(const char *path, const json_t *numbering)
{
	__free char *draft = pc_format("%s.new", path);
	__close int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || json_dumpfd(numbering, fd, JSON_COMPACT) || fsync(fd) || rename(draft, path))
		return pc_fail_errno("cannot write %s", path);
	return 0;
}

int pc_label_backup_save(const struct pc_instance *instance, struct pc_store *store)
{
	__free char *pin = pc_format("%s/" NUMBERING, instance->pin_dir),
		    *file = pc_format("%s/" NUMBERING, instance->state_dir);
	bool has_changed = pc_store_numbering_has_changed(store);
	bool lacks_file = access(file, F_OK);
	uint64_t now = pc_clock_now(CLOCK_REALTIME), serial;
	json_auto_t *numbering = NULL;

	if (has_changed || lacks_file || access(pin, F_OK)) {
		PC_TRY(pc_store_get_numbering(store, &numbering));
		if (instance->pins >= 0)
			PC_TRY(pc_pin_json(pin, numbering));
	}
	if (has_changed || lacks_file)
		PC_TRY(write_numbering(file, numbering));
	PC_TRY(pc_store_get_position(store, PC_LABELS_SERIAL, &serial));
	serial = now > serial ? now : serial + 1;
	PC_TRY(pc_store_set_position(store, PC_LABELS_SERIAL, serial));
	if (instance->pins >= 0)
		PC_TRY(write_serial(instance->pin_dir, serial));
	return write_serial(instance->state_dir, serial);
}
