// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/listings.h"

#include <libgen.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define ENTRIES_MAX 2000

/* These return false with errno. */
static bool copy_link(int real, int copy, const char *name, const struct stat *link)
{
	__free char *target = pc_file_read_link(real, name);

	return target && !symlinkat(target, copy, name) &&
	       !fchownat(copy, name, link->st_uid, link->st_gid, AT_SYMLINK_NOFOLLOW);
}

/* Root may not look at a user's FUSE mount, which is a directory. */
static bool copy_entry(int real, int copy, const char *name)
{
	const unsigned int as_it_is = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
	struct stat entry = { .st_mode = S_IFDIR };
	__close int clone = -1;

	fstatat(real, name, &entry, as_it_is);
	if (S_ISLNK(entry.st_mode))
		return copy_link(real, copy, name, &entry);
	clone = open_tree(real, name,
			  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | as_it_is);
	return clone >= 0 &&
	       !(S_ISDIR(entry.st_mode) ? mkdirat(copy, name, 0) :
					  mknodat(copy, name, entry.st_mode & S_IFMT, 0)) &&
	       !move_mount(clone, "", copy, name, MOVE_MOUNT_F_EMPTY_PATH);
}

/* One that cannot be listed, or is too large, is left to the watch on the covers. */
static int freeze(const char *path)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	__close int real = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), copy = -1;
	__strings pc_strings names = { 0 };
	__free char *options = NULL;
	struct stat like;

	pc_dir_list(real, ".", DT_UNKNOWN, &names);
	if (fstat(real, &like) || names.len > ENTRIES_MAX)
		return 0;
	options = pc_format("size=%zuk,mode=%o,uid=%u,gid=%u", 64 * (names.len + 1),
			    like.st_mode & ALLPERMS, like.st_uid, like.st_gid);
	if (mount("listing", path, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, options) ||
	    (copy = open(path, O_PATH | O_CLOEXEC)) < 0)
		return pc_fail_errno("cannot make a mount for %s", path);
	pc_vec_each(name, &names)
		if (!copy_entry(real, copy, *name) && errno != ENOENT)
			return pc_fail_errno("cannot keep %s/%s in sight", path, *name);
	if (mount_setattr(copy, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)))
		return pc_fail_errno("cannot make %s read-only", path);
	return 0;
}

/* The directory in which @path has its name, or would get it. */
static void add_directory(const struct pc_places *places, const char *path, pc_strings *directories)
{
	__free char *copy = pc_strdup(path), *real = NULL;
	const struct pc_place *place;

	for (char *above = copy; !real && strcmp(above, "/") != 0;)
		real = realpath(above = dirname(above), NULL);
	if (!real || !real[1] || pc_strings_contain(directories, real))
		return;
	place = pc_places_around(places, real);
	if (!place || place->kind == PC_PLACE_READ_ONLY ||
	    (place->kind == PC_PLACE_PRIVATE && strcmp(place->path, real) != 0))
		pc_vec_push(directories, pc_take(real));
}

int pc_listings_freeze(const pc_covers *covers, const struct pc_places *places)
{
	__strings pc_strings directories = { 0 }, replaced = { 0 };

	pc_vec_each(cover, covers) {
		__free char *real = pc_path_resolve(cover->path, true);
		struct stat file;

		if (cover->only_protects || (!stat(real, &file) && S_ISDIR(file.st_mode)))
			continue;
		add_directory(places, cover->path, &directories);
		add_directory(places, real, &directories);
	}
	pc_vec_each(directory, &directories)
		PC_TRY(freeze(*directory));
	if (directories.len)
		PC_TRY(pc_covers_make(covers, &(struct pc_mount_view){ 0 }, &replaced));
	pc_vec_each(path, &replaced)
		return pc_fail(EAGAIN, "%s was replaced just as the session began; try again",
			       *path);
	return 0;
}
