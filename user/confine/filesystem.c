// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/filesystem.h"

#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "base/text.h"
#include "sys/mounts.h"

struct clone {
	const char *path;
	int fd;
};

typedef PC_VEC(struct clone) clones;

static void clear_clones(clones *list)
{
	pc_vec_each(clone, list)
		pc_close_at(&clone->fd);
	free(list->items);
}

static int set_attributes(int dir, const char *path, unsigned int flags, struct mount_attr settings)
{
	return mount_setattr(dir, path, flags, &settings, sizeof(settings));
}

static int add_clone(clones *list, const char *path, uint64_t attributes)
{
	__close int source = pc_mount_open_point(AT_FDCWD, path);
	__close int fd = source < 0 ? -1 :
				      open_tree(source, "",
						OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC |
							AT_EMPTY_PATH | AT_RECURSIVE);

	if (fd < 0 || set_attributes(fd, "", AT_EMPTY_PATH | AT_RECURSIVE,
				     (struct mount_attr){ .attr_set = attributes }))
		return pc_fail_errno("cannot make a mount for %s", path);
	pc_vec_push(list, (struct clone){ path, pc_take_fd(&fd) });
	return 0;
}

static int attach(const struct clone *clone)
{
	__close int point = pc_mount_open_point(AT_FDCWD, clone->path);

	if (point < 0 ||
	    move_mount(clone->fd, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
		return pc_fail_errno("cannot mount %s", clone->path);
	return 0;
}

/* A rename cannot cross from one mount to another, so a place gets one only where it must. */
static bool needs_mount(const struct pc_places *places, const struct pc_place *place)
{
	enum pc_place_kind around = PC_PLACE_READ_ONLY;

	for (const struct pc_place *outer = places->list.items; outer < place; outer++)
		if (outer->kind != PC_PLACE_PRIVATE && pc_path_is_within(place->path, outer->path))
			around = outer->kind;
	return place->kind != PC_PLACE_PRIVATE && place->kind != around && place->path[1];
}

/* A process writes to these for its own sake, and they keep nothing. */
static int freeze_all(void)
{
	static const char *const spared[] = { "/proc", "/dev/pts" };
	bool was_writable[PC_COUNT(spared)];
	struct statvfs found;

	for (size_t i = 0; i < PC_COUNT(spared); i++)
		was_writable[i] = !statvfs(spared[i], &found) && !(found.f_flag & ST_RDONLY);
	if (set_attributes(AT_FDCWD, "/", AT_RECURSIVE,
			   (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY }))
		return pc_fail_errno("cannot make the mounts read-only");
	for (size_t i = 0; i < PC_COUNT(spared); i++)
		if (was_writable[i])
			set_attributes(AT_FDCWD, spared[i], 0,
				       (struct mount_attr){ .attr_clr = MOUNT_ATTR_RDONLY });
	return 0;
}

/* Through /proc/self/fd, a file that was given for reading could be opened on the host's mount. */
static int reopen_if_read_only(int fd)
{
	__free char *link = pc_format("/proc/self/fd/%d", fd);
	__free char *path = pc_file_read_link(AT_FDCWD, link);
	int flags = fcntl(fd, F_GETFL);
	struct stat given, found;
	struct statvfs mount;
	__close int again = -1;

	if (!path || (flags & O_ACCMODE) != O_RDONLY || (fcntl(fd, F_GETFD) & FD_CLOEXEC) ||
	    fstat(fd, &given) || !S_ISREG(given.st_mode) || stat(path, &found) ||
	    found.st_dev != given.st_dev || found.st_ino != given.st_ino || statvfs(path, &mount) ||
	    !(mount.f_flag & ST_RDONLY))
		return 0;
	again = open(path, flags | O_CLOEXEC);
	if (again < 0 || dup2(again, fd) < 0)
		return pc_fail_errno("cannot open %s anew for the command", path);
	return 0;
}

static int reopen_inherited(void)
{
	__strings pc_strings numbers = { 0 };

	pc_dir_list(AT_FDCWD, "/proc/self/fd", DT_UNKNOWN, &numbers);
	pc_vec_each(number, &numbers) {
		int fd = (int)strtol(*number, NULL, 10);
		off_t offset = lseek(fd, 0, SEEK_CUR);

		PC_TRY(reopen_if_read_only(fd));
		if (offset > 0 && lseek(fd, 0, SEEK_CUR) != offset)
			lseek(fd, offset, SEEK_SET);
	}
	return 0;
}

/* What the host mounts later would come writable, so it does not come at all. */
int pc_filesystem_make_read_only(const struct pc_places *places)
{
	const struct pc_place *top = pc_places_around(places, "/");
	__cleanup(clear_clones) clones list = { 0 };

	if (unshare(CLONE_NEWIPC) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		return pc_fail_errno("cannot set the command's namespaces apart");
	if (mount("/dev/null", "/dev/kmsg", NULL, MS_BIND, NULL) && errno != ENOENT)
		return pc_fail_errno("cannot cover /dev/kmsg");
	pc_vec_each(place, &places->list)
		if (needs_mount(places, place))
			PC_TRY(add_clone(&list, place->path,
					 place->kind == PC_PLACE_READ_ONLY ? MOUNT_ATTR_RDONLY :
					 pc_path_is_within(place->path, "/dev") ?
									     0 :
									     MOUNT_ATTR_NODEV));
	if (!top || top->kind != PC_PLACE_WRITABLE)
		PC_TRY(freeze_all());
	pc_vec_each(clone, &list)
		PC_TRY(attach(clone));
	return reopen_inherited();
}

static bool is_below(const char *path, const char *directory)
{
	return pc_path_is_within(path, directory) && strcmp(path, directory) != 0;
}

/* In order, and without those that come along with another. */
static void list_kept(const struct pc_places *places, const char *directory, pc_strings *kept)
{
	__strings pc_strings all = { 0 };

	pc_vec_each(place, &places->list)
		if (place->kind != PC_PLACE_PRIVATE)
			pc_vec_push(&all, pc_strdup(place->path));
	pc_vec_each(path, &places->kept)
		pc_vec_push(&all, pc_strdup(*path));
	pc_strings_sort(&all);
	pc_vec_each(path, &all) {
		bool is_needed = is_below(*path, directory) && !access(*path, F_OK);

		pc_vec_each(outer, kept)
			is_needed &= !pc_path_is_within(*path, *outer);
		if (is_needed)
			pc_vec_push(kept, pc_take(*path));
	}
}

static int make_point(const struct clone *clone)
{
	__free char *above = pc_strdup(clone->path);
	struct stat kept;

	*strrchr(above, '/') = 0;
	PC_TRY(pc_dir_create(above, 0755));
	if (fstat(clone->fd, &kept) ||
	    (S_ISDIR(kept.st_mode) ? mkdir(clone->path, 0755) : mknod(clone->path, S_IFREG, 0)))
		return pc_fail_errno("cannot keep %s in sight", clone->path);
	return 0;
}

/* It gets the owner and the mode of what it stands for. Within another, that is out of sight. */
static int make_private(const struct pc_places *places, const char *path, const struct stat *like)
{
	__free char *options = pc_format("size=%llu,mode=%o,uid=%u,gid=%u",
					 (unsigned long long)places->private_size,
					 like->st_mode & ALLPERMS, like->st_uid, like->st_gid);
	__cleanup(clear_clones) clones list = { 0 };
	__strings pc_strings kept = { 0 };

	list_kept(places, path, &kept);
	pc_vec_each(each, &kept)
		PC_TRY(add_clone(&list, *each, 0));
	PC_TRY(pc_dir_create(path, 0755));
	if (mount("private", path, "tmpfs", MS_NOSUID | MS_NODEV, options))
		return pc_fail_errno("cannot make %s private", path);
	pc_vec_each(clone, &list)
		PC_TRY(make_point(clone) ?: attach(clone));
	return 0;
}

int pc_filesystem_make_private(const struct pc_places *places)
{
	__free struct stat *before = pc_alloc((places->list.len + 1) * sizeof(*before));
	mode_t mask = umask(0);
	int result = 0;

	for (size_t i = 0; i < places->list.len; i++)
		stat(places->list.items[i].path, &before[i]);
	for (size_t i = 0; i < places->list.len && !result; i++)
		if (places->list.items[i].kind == PC_PLACE_PRIVATE && before[i].st_mode)
			result = make_private(places, places->list.items[i].path, &before[i]);
	umask(mask);
	return result;
}
