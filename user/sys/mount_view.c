// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/mount_view.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "sys/process.h"

struct fs_context {
	int namespace, root, directory;
};

static void clear_fs_context(struct fs_context *at)
{
	pc_close_at(&at->namespace);
	pc_close_at(&at->root);
	pc_close_at(&at->directory);
}

static bool open_fs_context(const char *process, const char *directory, struct fs_context *at)
{
	__close int top = open(process, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return top >= 0 && (at->namespace = openat(top, "ns/mnt", O_RDONLY | O_CLOEXEC)) >= 0 &&
	       (at->root = openat(top, "root", O_PATH | O_CLOEXEC)) >= 0 &&
	       (at->directory = openat(top, directory, O_PATH | O_CLOEXEC)) >= 0;
}

static bool go_to(const struct fs_context *at)
{
	return !setns(at->namespace, CLONE_NEWNS) && !fchdir(at->root) && !chroot(".") &&
	       !fchdir(at->directory);
}

bool pc_mount_view_is_own(const struct pc_mount_view *view)
{
	return !view->pid || (!view->root && pc_process_shares(view->pid, "ns/mnt") &&
			      pc_process_shares(view->pid, "root"));
}

static bool enter_copy(void)
{
	return !unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

static int go_and_return(const struct pc_mount_view *view, bool copies,
			 pc_mount_view_visitor *visit, void *context)
{
	__cleanup(clear_fs_context) struct fs_context home = { -1, -1, -1 }, away = { -1, -1, -1 };
	__close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	__free char *process =
		view->pid ? pc_format("/proc/%d", view->pid) : pc_strdup("/proc/self");
	bool is_pending = view->root && pc_process_shares(view->pid, "root");
	int result;

	if (!copies && pc_mount_view_is_own(view))
		return visit(proc, context);
	if (!open_fs_context("/proc/self", "cwd", &home) ||
	    !open_fs_context(process, "root", &away))
		return pc_fail_errno("cannot look at the files of process %d", view->pid);
	if (!go_to(&away) || (is_pending && (chroot(view->root) || chdir("/"))) ||
	    (copies && !enter_copy()))
		result = pc_fail(
			errno,
			"cannot enter the mount namespace of process %d: %m; this needs CAP_SYS_ADMIN and CAP_SYS_CHROOT",
			view->pid);
	else
		result = visit(proc, context);
	if (!go_to(&home)) {
		pc_say("%s",
		       result ? pc_error_message() : "cannot return to our own mount namespace");
		_exit(PC_EXIT_FAILURE);
	}
	return result;
}

int pc_mount_view_visit(const struct pc_mount_view *view, pc_mount_view_visitor *visit,
			void *context)
{
	return go_and_return(view, false, visit, context);
}

int pc_mount_view_visit_copy(const struct pc_mount_view *view, pc_mount_view_visitor *visit,
			     void *context)
{
	return go_and_return(view, true, visit, context);
}
