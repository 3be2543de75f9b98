// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/mount_ns.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "sys/mounts.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* Through these, root can have the kernel start a program outside the session, or trace others. */
static const char *const kernel_controls[] = {
	"sysfs",      "debugfs",     "tracefs",	 "configfs",
	"securityfs", "binfmt_misc", "efivarfs", "fusectl",
};

/* What has vanished since it was listed needs no cover. */
static int check_cover(int result, const char *path)
{
	return result && errno != ENOENT ? pc_fail_errno("cannot cover %s", path) : 0;
}

static int make_read_only(const char *path, unsigned int flags)
{
	struct mount_attr attributes = { .attr_set = MOUNT_ATTR_RDONLY };

	return check_cover(mount_setattr(AT_FDCWD, path, flags, &attributes, sizeof(attributes)),
			   path);
}

/* Covering, unlike unmounting, keeps a bpffs and so its pins alive as long as the session is. */
static int hide(const char *path)
{
	return check_cover(
		mount(PC_COVER_SOURCE, path, "tmpfs", MS_RDONLY | INERT, "mode=0,size=4k"), path);
}

/* Hides a directory by every path, and keeps those above it from being renamed. */
static int hide_and_fix_in_place(const struct pc_mounts *mounts, const char *path)
{
	__strings pc_strings aliases = { 0 };

	pc_mounts_find_aliases(mounts, path, &aliases);
	PC_TRY(pc_mount_fix_in_place(path, path));
	pc_vec_each(alias, &aliases)
		PC_TRY(hide(*alias));
	return 0;
}

/* A mount on the spare itself would disqualify it, so the cover goes on a directory above it. */
static int bury_proc(int spare, const char *directory)
{
	__free char *point = pc_format("%s/proc", directory);

	if (mount(PC_COVER_SOURCE, directory, "tmpfs", INERT, "mode=0,size=4k") ||
	    mkdir(point, 0) || move_mount(spare, "", AT_FDCWD, point, MOVE_MOUNT_F_EMPTY_PATH))
		return pc_fail_errno("cannot keep a spare /proc beneath %s", directory);
	return hide(directory);
}

static int protect_proc(const char *point)
{
	static const char *const parts[] = { "sys", "sysrq-trigger" };

	for (size_t i = 0; i < PC_COUNT(parts); i++) {
		__free char *path = pc_format("%s/%s", point, parts[i]);

		PC_TRY(check_cover(mount(path, path, NULL, MS_BIND | MS_REC, NULL), path));
		PC_TRY(make_read_only(path, AT_RECURSIVE));
	}
	return 0;
}

/* A version 1 hierarchy is found by its controllers and name. */
static char *hierarchy_options(const char *options)
{
	__free char *copy = pc_strdup(options);
	char *kept = pc_alloc(strlen(options) + 2), *out = kept, *rest = copy, *option;

	while ((option = strsep(&rest, ",")))
		if (strcmp(option, "rw") != 0 && !pc_text_starts_with(option, "release_agent="))
			out += sprintf(out, "%s,", option);
	return kept;
}

/*
 * Mounted anew in the cgroup namespace, a hierarchy begins at the session. Read-only would not do:
 * clone3 enters a cgroup through a descriptor opened for reading.
 */
static int narrow_cgroups(const struct pc_mount *m)
{
	bool v1 = !strcmp(m->type, "cgroup");
	__free char *options = v1 ? hierarchy_options(m->options) : NULL;

	if (umount2(m->point, MNT_DETACH) || mount(m->type, m->point, m->type, INERT, options))
		return pc_fail_errno("cannot narrow %s to the session", m->point);
	return v1 ? make_read_only(m->point, 0) : 0;
}

static int protect(const struct pc_mount *m)
{
	bool is_control = false;

	for (size_t i = 0; i < PC_COUNT(kernel_controls); i++)
		is_control |= !strcmp(m->type, kernel_controls[i]);
	if (is_control)
		return pc_mount_is_visible(m) ? make_read_only(m->point, 0) : 0;
	if (pc_text_starts_with(m->type, "cgroup"))
		return pc_mount_is_visible(m) ? narrow_cgroups(m) : 0;
	if (!strcmp(m->type, "bpf"))
		return pc_mount_is_visible(m) ? hide(m->point) : 0;
	if (!strcmp(m->type, "proc") && !strcmp(m->root, "/"))
		return pc_mount_is_visible(m) ? protect_proc(m->point) : 0;
	return 0;
}

int pc_mount_ns_protect(const pc_strings *hidden, const pc_strings *sockets, bool spare_proc)
{
	__mounts struct pc_mounts mounts = { 0 };
	__close int spare = -1;

	if (unshare(CLONE_NEWCGROUP))
		return pc_fail_errno("cannot make a cgroup namespace");
	/*
	 * What the host mounts here later, such as binfmt_misc on demand, would come unprotected.
	 */
	mount(NULL, "/proc", NULL, MS_REC | MS_PRIVATE, NULL);
	mount(NULL, "/sys", NULL, MS_REC | MS_PRIVATE, NULL);
	PC_TRY(pc_mounts_read(&mounts));
	if (spare_proc)
		spare = open_tree(AT_FDCWD, "/proc",
				  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	/* Backwards: taking a mount away can uncover an earlier one. */
	for (size_t i = mounts.list.len; i--;)
		PC_TRY(protect(&mounts.list.items[i]));
	pc_vec_each(path, sockets)
		PC_TRY(check_cover(mount("/dev/null", *path, NULL, MS_BIND, NULL), *path));
	pc_vec_each(path, hidden)
		PC_TRY(hide_and_fix_in_place(&mounts, *path));
	return spare_proc ? bury_proc(spare, hidden->items[hidden->len - 1]) : 0;
}

int pc_mount_ns_fix_in_place(const pc_strings *paths, const char *hidden)
{
	pc_vec_each(path, paths)
		PC_TRY(pc_mount_fix_in_place(*path, hidden));
	return paths->len ? hide(hidden) : 0;
}

int pc_mount_ns_fix_links(const char *path, pc_strings *links)
{
	__free char *above = pc_strdup(path);
	struct stat file;

	for (char *slash; (slash = strrchr(above, '/')); *slash = 0) {
		__close int clone = -1;

		if (lstat(above, &file) || !S_ISLNK(file.st_mode))
			continue;
		clone = open_tree(AT_FDCWD, above,
				  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
		if (clone < 0 || move_mount(clone, "", AT_FDCWD, above, MOVE_MOUNT_F_EMPTY_PATH))
			return pc_fail_errno("cannot keep the link %s in its place", above);
		pc_vec_push(links, pc_path_resolve(above, false));
	}
	return 0;
}

int pc_mount_ns_enter(void)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
		return pc_fail(errno,
			       "cannot make a mount namespace: %m; this needs CAP_SYS_ADMIN");
	return 0;
}
