// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/covers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "sys/mounts.h"

#define SOURCE "portcullis-cover"
#define NAME "cover"
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

struct target {
	const struct pc_cover *cover;
	char *path, *device, *inside;
	bool is_new;
};

struct work {
	PC_VEC(struct target) targets;
	struct pc_mounts mounts;
	bool shares_paths; /* a path of ours means the same where we are going */
	int failure;
};

void pc_covers_clear(pc_covers *covers)
{
	pc_vec_each(cover, covers) {
		free(cover->path);
		free(cover->text);
	}
	free(covers->items);
	*covers = (pc_covers){ 0 };
}

static void clear_work(struct work *w)
{
	pc_vec_each(target, &w->targets) {
		free(target->path);
		free(target->device);
		free(target->inside);
	}
	free(w->targets.items);
	pc_mounts_clear(&w->mounts);
}

/* Not even root can open a device on such a mount. */
static bool fill(int top, const struct stat *beneath, const char *text)
{
	__close int fd = -1;

	if (S_ISDIR(beneath->st_mode))
		return !mkdirat(top, NAME, 0);
	if (!text)
		return !mknodat(top, NAME, S_IFCHR, 0);
	fd = openat(top, NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
	return fd >= 0 && dprintf(fd, "%s", text) >= 0 &&
	       !fchmod(fd, beneath->st_mode & ACCESSPERMS) &&
	       !fchown(fd, beneath->st_uid, beneath->st_gid);
}

static int new_cover(const struct stat *beneath, const char *text)
{
	__close int tmpfs = fsopen("tmpfs", FSOPEN_CLOEXEC), top = -1, cover = -1;
	__free char *size = pc_format("%zu", strlen(text ?: "") + 1);
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE };

	if (tmpfs < 0 || fsconfig(tmpfs, FSCONFIG_SET_STRING, "source", SOURCE, 0) ||
	    fsconfig(tmpfs, FSCONFIG_SET_STRING, "size", size, 0) ||
	    fsconfig(tmpfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) ||
	    (top = fsmount(tmpfs, FSMOUNT_CLOEXEC, INERT)) < 0 || !fill(top, beneath, text) ||
	    !pc_mount_attach_aside(top))
		return -1;
	cover = open_tree(top, NAME, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (!pc_mount_detach_aside(top) || cover < 0 ||
	    mount_setattr(cover, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)))
		return -1;
	return pc_take_fd(&cover);
}

static int clone_read_only(int point)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	__close int clone = open_tree(
		point, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);

	if (clone < 0 ||
	    mount_setattr(clone, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof(read_only)))
		return -1;
	return pc_take_fd(&clone);
}

static bool is_read_only(int point)
{
	struct statvfs mount;

	return !fstatvfs(point, &mount) && (mount.f_flag & ST_RDONLY);
}

/* A mount that is not in the list is a cover of this round. No cover may propagate to the host. */
static int cover_path(const struct work *w, struct target *target, const char *path)
{
	const struct pc_mount *below = pc_mounts_find(&w->mounts, path);
	__close int point = pc_mount_open_point(AT_FDCWD, path), cover = -1;
	struct stat beneath;

	if (point < 0 && errno != ENOENT && errno != ENOTDIR)
		return pc_fail_errno("cannot cover %s", path);
	if (point < 0 || !below || !strcmp(below->source, SOURCE) ||
	    (target->cover->only_protects && is_read_only(point)))
		return 0;
	if (fstat(point, &beneath) || mount(NULL, below->point, NULL, MS_SLAVE, NULL) ||
	    (cover = target->cover->only_protects ? clone_read_only(point) :
						    new_cover(&beneath, target->cover->text)) < 0 ||
	    move_mount(cover, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
		return pc_fail_errno("cannot cover %s", path);
	target->is_new = true;
	return 0;
}

static int cover_target(const struct work *w, struct target *target)
{
	if (target->cover->only_protects)
		return cover_path(w, target, target->path);
	pc_vec_each(mount, &w->mounts.list) {
		__free char *alias = pc_mount_path_to(mount, target->device, target->inside);
		bool is_part = !strcmp(mount->device, target->device) && *target->inside &&
			       pc_path_is_within(mount->root, target->inside);

		if (alias ? *alias : is_part && pc_mount_is_visible(mount))
			PC_TRY(cover_path(w, target, alias ?: mount->point));
	}
	return w->shares_paths ? cover_path(w, target, target->path) : 0;
}

static int cover_all(int proc, void *context)
{
	struct work *w = context;

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &w->mounts));
	/*
	 * A path may have both kinds, and takes only the first. One failure must not stop the rest.
	 */
	for (int protects = 0; protects < 2; protects++)
		pc_vec_each(target, &w->targets)
			if (target->cover->only_protects == protects)
				w->failure = cover_target(w, target) ?: w->failure;
	return 0;
}

static int find_targets(struct work *w, const pc_covers *covers, int proc)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
	pc_vec_each(cover, covers) {
		__free char *real = realpath(cover->path, NULL);
		const struct pc_mount *mount = real ? pc_mounts_find(&mounts, real) : NULL;

		if (!mount && (real || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)))
			w->failure = pc_fail_errno("cannot cover %s", cover->path);
		if (mount && strcmp(mount->source, SOURCE) != 0)
			pc_vec_push(&w->targets,
				    (struct target){ cover, pc_strdup(real),
						     pc_strdup(mount->device),
						     pc_mount_path_inside(mount, real) });
	}
	return 0;
}

int pc_covers_make(const pc_covers *covers, const struct pc_mount_view *view, pc_strings *covered)
{
	__cleanup(clear_work) struct work w = { .shares_paths = !view->is_container };
	__close int proc = covers->len ? open("/proc", O_PATH | O_CLOEXEC) : -1;

	if (!covers->len)
		return 0;
	PC_TRY(find_targets(&w, covers, proc));
	PC_TRY(pc_mount_view_visit(view, cover_all, &w));
	pc_vec_each(target, &w.targets)
		if (target->is_new)
			pc_vec_push(covered, pc_take(target->path));
	return w.failure;
}

int pc_covers_make_here(const pc_covers *covers, int proc)
{
	__cleanup(clear_work) struct work w = { .shares_paths = true };

	return find_targets(&w, covers, proc) ?: cover_all(proc, &w) ?: w.failure;
}
