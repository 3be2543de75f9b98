// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/mounts.h"

#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"

/* mountinfo writes blanks and backslashes in paths as \ooo. */
static char *unescape(char *path)
{
	char *out = path;

	for (const char *in = path; *in; in++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = 0;
	return path;
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS */
static bool parse_line(char *line, struct pc_mount *mount)
{
	char *tail = strstr(line, " - "), *fields[5];

	if (!tail)
		return false;
	tail += 3;
	mount->type = strsep(&tail, " ");
	mount->source = tail ? unescape(strsep(&tail, " ")) : "";
	mount->options = tail ?: "";
	for (size_t i = 0; i < PC_COUNT(fields); i++) {
		fields[i] = strsep(&line, " ");
		if (!fields[i])
			return false;
	}
	mount->id = strtoull(fields[0], NULL, 10);
	mount->device = fields[2];
	mount->root = unescape(fields[3]);
	mount->point = unescape(fields[4]);
	return true;
}

int pc_mounts_read(struct pc_mounts *mounts)
{
	return pc_mounts_read_at(AT_FDCWD, "/proc/self/mountinfo", mounts);
}

int pc_mounts_read_at(int dir, const char *mountinfo, struct pc_mounts *mounts)
{
	struct pc_mount mount;
	char *rest, *line;

	PC_TRY(pc_file_read(dir, mountinfo, SIZE_MAX, &mounts->text, NULL));
	rest = mounts->text;
	while ((line = strsep(&rest, "\n")))
		if (parse_line(line, &mount))
			pc_vec_push(&mounts->list, mount);
	return 0;
}

void pc_mounts_clear(struct pc_mounts *mounts)
{
	free(mounts->list.items);
	free(mounts->text);
}

bool pc_mount_is_visible(const struct pc_mount *mount)
{
	struct statx found;

	return !statx(AT_FDCWD, mount->point, AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_MNT_ID,
		      &found) &&
	       found.stx_mnt_id == mount->id;
}

int pc_mount_open_point(int dir, const char *path)
{
	struct open_how how = { O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

/* A plain bind mount of a shared one would be its peer, and pass on what is mounted on top. */
static bool bind_apart(const char *source, const char *target)
{
	struct mount_attr apart = { .propagation = MS_PRIVATE };
	__close int clone = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	return clone >= 0 && !mount_setattr(clone, "", AT_EMPTY_PATH, &apart, sizeof(apart)) &&
	       !move_mount(clone, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH);
}

/* A directory that has a mount on it anywhere in the namespace cannot be renamed. */
int pc_mount_fix_in_place(const char *path, const char *stack)
{
	__free char *above = pc_strdup(path);
	char *slash;

	while ((slash = strrchr(above, '/')) && slash != above) {
		*slash = 0;
		if (!bind_apart(above, stack) && errno != EINVAL) /* unbindable */
			return pc_fail_errno("cannot cover %s", path);
	}
	return 0;
}

bool pc_mount_attach_aside(int fd)
{
	return !mount(NULL, "/", NULL, MS_SLAVE, NULL) &&
	       !move_mount(fd, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH);
}

bool pc_mount_detach_aside(int fd)
{
	return !fchdir(fd) && !umount2(".", MNT_DETACH) && !chdir("/");
}

/* What follows @directory in @path: nothing, or a slash and more. */
static const char *below(const char *path, const char *directory)
{
	return strcmp(directory, "/") ? path + strlen(directory) : path + !path[1];
}

const struct pc_mount *pc_mounts_find(const struct pc_mounts *mounts, const char *path)
{
	struct statx found;

	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &found))
		return NULL;
	pc_vec_each(mount, &mounts->list)
		if (mount->id == found.stx_mnt_id)
			return mount;
	return NULL;
}

char *pc_mount_path_inside(const struct pc_mount *mount, const char *path)
{
	return pc_format("%s%s", below(mount->root, "/"), below(path, mount->point));
}

char *pc_mount_path_to(const struct pc_mount *mount, const char *device, const char *inside)
{
	if (strcmp(mount->device, device) != 0 || !pc_path_is_within(inside, mount->root) ||
	    !pc_mount_is_visible(mount))
		return NULL;
	return pc_format("%s%s", below(mount->point, "/"),
			 *inside ? below(inside, mount->root) : "");
}

int pc_mount_open_inside(const struct pc_mount *mount, const char *device, const char *inside)
{
	__free char *path = pc_mount_path_to(mount, device, inside);
	__close int fd = path ? pc_mount_open_point(AT_FDCWD, *path ? path : "/") : -1;
	struct statx found;

	if (!path)
		return -ENOENT;
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &found))
		return errno == ENOTDIR ? -ENOENT : -errno;
	return found.stx_mnt_id == mount->id ? pc_take_fd(&fd) : -ENOENT;
}

void pc_mounts_find_aliases(const struct pc_mounts *mounts, const char *path, pc_strings *aliases)
{
	const struct pc_mount *own = pc_mounts_find(mounts, path);
	__free char *inside = own ? pc_mount_path_inside(own, path) : NULL;

	pc_vec_push(aliases, pc_strdup(path));
	if (!own)
		return;
	pc_vec_each(mount, &mounts->list) {
		char *alias = mount == own ? NULL : pc_mount_path_to(mount, own->device, inside);

		if (alias)
			pc_vec_push(aliases, alias);
	}
}

int pc_mount_cover_files(const pc_strings *covers)
{
	for (size_t i = 0; i < covers->len; i += 2) {
		__close int point = pc_mount_open_point(AT_FDCWD, covers->items[i]);
		__close int cover =
			open_tree(AT_FDCWD, covers->items[i + 1],
				  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);

		if (point < 0 || cover < 0 ||
		    move_mount(cover, "", point, "",
			       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
			return pc_fail_errno("cannot cover %s", covers->items[i]);
	}
	return 0;
}
