// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/overlay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/text.h"

#define SOURCE "portcullis-private-"
#define BYTES_PER_FILE 2048 /* an empty one takes no room in a tmpfs, but about half of this */

/*
 * Directories of the lower half can be renamed. A file is not copied until its content changes, so
 * after chmod or touch it is still judged by its label when it is read or run.
 */
#define OPTIONS "lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=on,index=off,metacopy=on"

struct request {
	const struct pc_overlay *overlay;
	int fd;
};

static char *source_of(const struct pc_overlay *overlay)
{
	return pc_format(SOURCE "%s-%08x", overlay->device, pc_text_digest(overlay->inside));
}

bool pc_mount_is_private_overlay(const struct pc_mount *mount)
{
	return mount && !strcmp(mount->type, "overlay") &&
	       pc_text_starts_with(mount->source, SOURCE);
}

static int clone_mount(int dir, const char *path)
{
	return open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
}

static int clone_lower(int proc, const struct pc_overlay *overlay)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
	pc_vec_each(mount, &mounts.list) {
		__close int fd = pc_mount_open_inside(mount, overlay->device, overlay->inside);
		int clone = fd < 0 ? -1 : clone_mount(fd, "");

		if (clone >= 0)
			return clone;
	}
	return pc_fail(ENOENT, "it is gone, or is not mounted outside the session");
}

static bool enter_tmpfs(uint64_t size)
{
	__free char *bytes = pc_format("%" PRIu64, size),
		    *files = pc_format("%" PRIu64, size / BYTES_PER_FILE);
	__close int context = fsopen("tmpfs", FSOPEN_CLOEXEC), tmpfs = -1;

	return context >= 0 && !fsconfig(context, FSCONFIG_SET_STRING, "size", bytes, 0) &&
	       !fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", files, 0) &&
	       !fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) &&
	       (tmpfs = fsmount(context, FSMOUNT_CLOEXEC, 0)) >= 0 &&
	       !move_mount(tmpfs, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) && !fchdir(tmpfs);
}

static bool copy_acl(const char *name)
{
	__free char *value = pc_alloc(XATTR_SIZE_MAX);
	ssize_t len = getxattr("lower", name, value, XATTR_SIZE_MAX);

	return len < 0 || !setxattr("upper", name, value, len, 0);
}

/* An overlay's top directory has the owner and the permissions of the upper one. */
static bool make_upper(void)
{
	struct stat lower;

	return !stat("lower", &lower) && !mkdir("upper", 0) &&
	       !chown("upper", lower.st_uid, lower.st_gid) &&
	       !chmod("upper", lower.st_mode & ALLPERMS) && copy_acl("system.posix_acl_access") &&
	       copy_acl("system.posix_acl_default") &&
	       !utimensat(AT_FDCWD, "upper", (struct timespec[]){ lower.st_atim, lower.st_mtim },
			  0);
}

static int create(int proc, void *context)
{
	struct request *request = context;
	__free char *source = source_of(request->overlay);
	__close int lower = clone_lower(proc, request->overlay);

	PC_TRY(lower);
	if (!enter_tmpfs(request->overlay->size) || mkdir("lower", 0) || mkdir("work", 0) ||
	    mkdir("merged", 0) ||
	    move_mount(lower, "", AT_FDCWD, "lower", MOVE_MOUNT_F_EMPTY_PATH) || !make_upper())
		return pc_fail_errno("cannot make a tmpfs for its changes");
	if (mount(source, "merged", "overlay", 0, OPTIONS) ||
	    (request->fd = clone_mount(AT_FDCWD, "merged")) < 0)
		return pc_fail(errno, "cannot mount an overlay: %m%s",
			       errno == ENODEV ? "; this kernel lacks overlayfs" : "");
	return 0;
}

int pc_overlay_create(const struct pc_overlay *overlay, const struct pc_mount_view *view)
{
	struct request request = { overlay };

	return pc_mount_view_visit_copy(view, create, &request) ?: request.fd;
}

static int borrow(int proc, void *context)
{
	struct request *request = context;
	__free char *source = source_of(request->overlay);
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
	pc_vec_each(mount, &mounts.list) {
		__close int fd = strcmp(mount->source, source) ?
					 -1 :
					 pc_mount_open_inside(mount, mount->device, "");

		if (fd >= 0 && (request->fd = clone_mount(fd, "")) >= 0)
			return 0;
	}
	return pc_fail(ENOENT, "there is no such overlay");
}

int pc_overlay_borrow(const struct pc_overlay *overlay, pid_t holder)
{
	struct request request = { overlay };

	return pc_mount_view_visit(&(struct pc_mount_view){ holder }, borrow, &request) ?:
											  request.fd;
}

static int leave(int proc, void *context)
{
	const struct request *request = context;
	__free char *source = source_of(request->overlay), *point = pc_format("/dev/%s", source);
	__mounts struct pc_mounts mounts = { 0 };
	const struct pc_mount *dev;

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
	dev = pc_mounts_find(&mounts, "/dev");
	if (!dev || strcmp(dev->type, "tmpfs") != 0)
		return pc_fail(ENOTSUP, "the pod's sandbox has no /dev of its own to keep it in");
	if (mount(NULL, "/dev", NULL, MS_SLAVE, NULL) || (mkdir(point, 0) && errno != EEXIST) ||
	    move_mount(request->fd, "", AT_FDCWD, point, MOVE_MOUNT_F_EMPTY_PATH))
		return pc_fail_errno("cannot keep it in the pod's sandbox");
	return 0;
}

int pc_overlay_leave_with(const struct pc_overlay *overlay, int fd, pid_t holder)
{
	return pc_mount_view_visit(&(struct pc_mount_view){ holder }, leave,
				   &(struct request){ overlay, fd });
}
