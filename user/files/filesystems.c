// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/filesystems.h"

#include <string.h>

#include "base/text.h"
#include "files/filesystem.h"
#include "sys/process.h"

int pc_filesystems_read_mounts(struct pc_filesystems *f, int proc)
{
	pc_mounts_clear(&f->earlier);
	f->earlier = f->mounts;
	f->mounts = (struct pc_mounts){ 0 };
	return proc < 0 ? pc_mounts_read(&f->mounts) :
			  pc_mounts_read_at(proc, "self/mountinfo", &f->mounts);
}

int pc_filesystems_add(struct pc_filesystems *f, const char *path, int fd)
{
	struct pc_used_filesystem added = { .fd = fd, .path = path };

	if (!f->mounts.text)
		PC_TRY(pc_mounts_read(&f->mounts));
	added.mount = pc_mounts_find(&f->mounts, path);
	if (!added.mount)
		return pc_fail(ENOENT, "its mount is not in /proc/self/mountinfo");
	pc_vec_each(used, &f->used)
		if (!strcmp(used->mount->device, added.mount->device))
			return (int)(used - f->used.items);
	pc_filesystem_describe(added.mount, &added.traced);
	pc_vec_push(&f->used, added);
	return (int)f->used.len - 1;
}

void pc_filesystems_clear(struct pc_filesystems *f)
{
	pc_mounts_clear(&f->mounts);
	pc_mounts_clear(&f->earlier);
	free(f->used.items);
}

static int restore(struct pc_used_filesystem *used, struct pc_host *host)
{
	const char *boot = pc_filesystem_is_volatile(used->mount) ? pc_boot_id() : NULL;
	struct pc_filesystem_row row;
	__free char *name = NULL;

	PC_TRY(pc_filesystem_name(host->instance, used->mount, used->fd, &name));
	PC_TRY(pc_store_filesystem(host->store, name, boot, used->traced.from_inode != 0, &row));
	used->traced.number = row.number;
	memcpy(used->traced.hash_key, row.hash_key, sizeof(row.hash_key));
	return pc_label_journal_restore(pc_collector_journal(host->collector), &row);
}

static int number_all(struct pc_filesystems *f, struct pc_host *host)
{
	PC_TRY(pc_store_forget_filesystems(host->store, pc_boot_id()));
	pc_vec_each(used, &f->used) {
		int result = used->has_volumes ? restore(used, host) : 0;

		if (result)
			return pc_context(result, "cannot trace %s", used->path);
	}
	return 0;
}

/* The store's lock keeps two processes from restoring at once. */
int pc_filesystems_restore(struct pc_filesystems *f, struct pc_host *host)
{
	pc_vec_each(used, &f->used)
		pc_filesystem_find_fields(&used->traced);
	PC_TRY(pc_store_begin(host->store, true));
	return pc_store_end(host->store, number_all(f, host));
}

uint32_t pc_filesystem_volume_id(const struct pc_used_filesystem *used, const char *inside)
{
	return pc_text_digest(inside) ^ used->traced.number;
}

char *pc_filesystems_inside(const struct pc_filesystems *f, const char *path)
{
	const struct pc_mount *mount = pc_mounts_find(&f->mounts, path);

	return mount ? pc_mount_path_inside(mount, path) : pc_strdup(path);
}

json_t *pc_filesystems_to_json(const struct pc_filesystems *f)
{
	json_t *numbers = json_array();

	pc_vec_each(used, &f->used)
		if (used->has_volumes)
			json_array_append_new(numbers, json_integer(used->traced.number));
	return numbers;
}

bool pc_filesystems_are_lasting(const struct pc_filesystems *f)
{
	pc_vec_each(used, &f->used)
		if (used->has_volumes && !pc_filesystem_is_volatile(used->mount))
			return true;
	return false;
}
