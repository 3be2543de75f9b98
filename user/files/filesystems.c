// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/filesystems.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/text.h"
#include "loader/maps.h"
#include "sys/process.h"

/* Beginnings of the types' names. What a FUSE daemon serves may come from anywhere. */
static const char *const remote_types[] = {
	"nfs", "cifs", "smb", "ceph", "9p", "afs", "lustre", "gfs2", "ocfs2", "virtiofs", "fuse",
};

static bool is_nfs(const struct pc_mount *mount)
{
	return !strcmp(mount->type, "nfs") || !strcmp(mount->type, "nfs4");
}

struct types {
	struct btf *kernel, *module;
};

static void clear_types(struct types *types)
{
	btf__free(types->module);
	btf__free(types->kernel);
}

/* Newer kernels have NFS's `vfs_inode` in a union with no name. */
static int offset_in(const struct btf *btf, int id, const char *field)
{
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = btf__name_by_offset(btf, member->name_off);
		int within = *name ? -1 : offset_in(btf, (int)member->type, field);

		if (!strcmp(name, field))
			within = 0;

		if (within >= 0)
			return (int)btf_member_bit_offset(type, i) / 8 + within;
	}
	return -1;
}

static int offset_of(const struct btf *btf, const char *type_name, const char *field)
{
	return btf ? offset_in(btf, btf__find_by_name_kind(btf, type_name, BTF_KIND_STRUCT),
			       field) :
		     -1;
}

static void find_fields(struct pc_traced_fs *fs)
{
	bool btrfs = fs->kind == PC_FS_BTRFS;
	const char *inode_type = btrfs ? "btrfs_inode" : "nfs_inode";
	libbpf_print_fn_t printer = libbpf_set_print(NULL);
	__cleanup(clear_types) struct types types = { btf__load_vmlinux_btf() };
	const struct btf *btf = types.kernel;
	int inode, field, id;

	if (btf && btf__find_by_name_kind(btf, inode_type, BTF_KIND_STRUCT) < 0)
		btf = types.module = btf__load_module_btf(btrfs ? "btrfs" : "nfs", types.kernel);
	libbpf_set_print(printer);
	inode = offset_of(btf, inode_type, "vfs_inode");
	field = offset_of(btf, inode_type, btrfs ? "root" : "fh");
	id = btrfs ? offset_of(btf, "btrfs_root", "root_key") : 0;
	if (inode < 0 || field < 0 || id < 0)
		return;
	fs->from_inode = (int16_t)(field - inode);
	fs->from_root = (int16_t)id;
}

static void describe(const struct pc_mount *mount, struct pc_traced_fs *fs)
{
	fs->tai_offset = (int32_t)(pc_clock_tai_offset() / PC_SECOND);
	for (size_t i = 0; i < PC_COUNT(remote_types); i++)
		fs->remote |= pc_text_starts_with(mount->type, remote_types[i]);
	if (!strcmp(mount->type, "overlay"))
		fs->kind = PC_FS_OVERLAY;
	else if (!strcmp(mount->type, "btrfs"))
		fs->kind = PC_FS_BTRFS;
	else if (is_nfs(mount))
		fs->kind = PC_FS_NFS;
}

/* btrfs gives the VFS its UUID only since 6.7. */
static int read_uuid(const struct pc_instance *instance, const struct pc_mount *mount, int fd,
		     uint8_t uuid[16])
{
	struct btrfs_ioctl_fs_info_args info = { 0 };
	__close int directory = -1;
	struct pc_identify file;

	if (strcmp(mount->type, "btrfs") != 0) {
		PC_TRY(pc_map_identify(instance, fd, NULL, &file));
		memcpy(uuid, file.uuid, sizeof(file.uuid));
		return 0;
	}
	directory = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0 || ioctl(directory, BTRFS_IOC_FS_INFO, &info))
		return pc_fail_errno("cannot identify its filesystem");
	memcpy(uuid, info.fsid, sizeof(info.fsid));
	return 0;
}

/* A name that is the same after a reboot, or on another device. @fd is a directory in it. */
static int lasting_name(const struct pc_instance *instance, const struct pc_mount *mount, int fd,
			char **name)
{
	const char *upper = strstr(mount->options, "upperdir="),
		   *path = strstr(mount->source, ":/");
	uint64_t uuid[2] = { 0 };

	/* A server's file handles are its own across all its exports. */
	if (is_nfs(mount) && path) {
		*name = pc_format("nfs %.*s", (int)(path - mount->source), mount->source);
		return 0;
	}
	if (!strcmp(mount->type, "overlay") && upper) {
		*name = pc_format("overlay %.*s", (int)strcspn(upper, ","), upper);
		return 0;
	}
	PC_TRY(read_uuid(instance, mount, fd, (uint8_t *)uuid));
	if (uuid[0] || uuid[1])
		*name = pc_format("uuid %016llx%016llx", (unsigned long long)be64toh(uuid[0]),
				  (unsigned long long)be64toh(uuid[1]));
	else if (strpbrk(mount->source, "/:"))
		*name = pc_format("%s %s", mount->type, mount->source);
	else
		*name = pc_format("%s at %s", mount->type, mount->point);
	return 0;
}

static bool is_volatile(const struct pc_mount *mount)
{
	return !strcmp(mount->type, "tmpfs") || !strcmp(mount->type, "ramfs");
}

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
	describe(added.mount, &added.traced);
	pc_vec_push(&f->used, added);
	return (int)f->used.len - 1;
}

void pc_filesystems_clear(struct pc_filesystems *f)
{
	pc_mounts_clear(&f->mounts);
	pc_mounts_clear(&f->earlier);
	free(f->used.items);
}

static int restore(struct pc_used_filesystem *used, struct pc_label_journal *journal)
{
	const char *boot = is_volatile(used->mount) ? pc_boot_id() : NULL;
	struct pc_filesystem_row row;
	__free char *name = NULL;

	PC_TRY(lasting_name(journal->instance, used->mount, used->fd, &name));
	PC_TRY(pc_store_filesystem(journal->store, name, boot, used->traced.from_inode != 0, &row));
	used->traced.number = row.number;
	memcpy(used->traced.hash_key, row.hash_key, sizeof(row.hash_key));
	return pc_label_journal_restore(journal, &row);
}

static int number_all(struct pc_filesystems *f, struct pc_label_journal *journal)
{
	PC_TRY(pc_label_journal_catch_up(journal));
	PC_TRY(pc_store_forget_filesystems(journal->store, pc_boot_id()));
	pc_vec_each(used, &f->used) {
		int result = used->has_volumes ? restore(used, journal) : 0;

		if (result)
			return pc_context(result, "cannot trace %s", used->path);
	}
	return 0;
}

/* The store's lock keeps two processes from restoring at once. */
int pc_filesystems_restore(struct pc_filesystems *f, struct pc_label_journal *journal)
{
	pc_vec_each(used, &f->used)
		if (used->traced.kind == PC_FS_BTRFS || used->traced.kind == PC_FS_NFS)
			find_fields(&used->traced);
	PC_TRY(pc_store_begin(journal->store, true));
	return pc_store_end(journal->store, number_all(f, journal));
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
		if (used->has_volumes && !is_volatile(used->mount))
			return true;
	return false;
}
