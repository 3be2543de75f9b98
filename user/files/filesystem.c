// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/filesystem.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/text.h"
#include "loader/maps.h"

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

void pc_filesystem_describe(const struct pc_mount *mount, struct pc_traced_fs *fs)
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

void pc_filesystem_find_fields(struct pc_traced_fs *fs)
{
	if (fs->kind == PC_FS_BTRFS || fs->kind == PC_FS_NFS)
		find_fields(fs);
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

int pc_filesystem_name(const struct pc_instance *instance, const struct pc_mount *mount, int fd,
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

bool pc_filesystem_is_volatile(const struct pc_mount *mount)
{
	return !strcmp(mount->type, "tmpfs") || !strcmp(mount->type, "ramfs");
}
