// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/mount_view.h"

#include <fcntl.h>
#include <sched.h>

#include "sys/process.h"

struct standpoint {
	int namespace, root, directory;
};

static void clear_standpoint(struct standpoint *at)
{
	pc_close_at(&at->namespace);
	pc_close_at(&at->root);
	pc_close_at(&at->directory);
}

static bool open_standpoint(const char *process, const char *directory, struct standpoint *at)
{
	__close int top = open(process, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return top >= 0 && (at->namespace = openat(top, "ns/mnt", O_RDONLY | O_CLOEXEC)) >= 0 &&
	       (at->root = openat(top, "root", O_PATH | O_CLOEXEC)) >= 0 &&
	       (at->directory = openat(top, directory, O_PATH | O_CLOEXEC)) >= 0;
}

static bool go_to(const struct standpoint *at)
{
	return !setns(at->namespace, CLONE_NEWNS) && !fchdir(at->root) && !chroot(".") &&
	       !fchdir(at->directory);
}

bool pc_sight_is_own(const struct pc_sight *sight)
{
	return !sight->pid || (!sight->root && pc_process_shares(sight->pid, "ns/mnt") &&
			       pc_process_shares(sight->pid, "root"));
}

int pc_sight_visit(const struct pc_sight *sight, pc_sight_visitor *visit, void *context)
{
	__cleanup(clear_standpoint) struct standpoint home = { -1, -1, -1 }, away = { -1, -1, -1 };
	__close int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	__free char *process = pc_format("/proc/%d", sight->pid);
	bool is_pending = sight->root && pc_process_shares(sight->pid, "root");
	int result;

	if (pc_sight_is_own(sight))
		return visit(proc, context);
	if (!open_standpoint("/proc/self", "cwd", &home) ||
	    !open_standpoint(process, "root", &away))
		return pc_fail_errno("cannot look at the files of process %d", sight->pid);
	if (!go_to(&away) || (is_pending && (chroot(sight->root) || chdir("/"))))
		result = pc_fail(
			errno,
			"cannot enter the mount namespace of process %d: %m; this needs CAP_SYS_ADMIN and CAP_SYS_CHROOT",
			sight->pid);
	else
		result = visit(proc, context);
	if (!go_to(&home)) {
		pc_say("%s",
		       result ? pc_error_message() : "cannot return to our own mount namespace");
		_exit(PC_EXIT_FAILURE);
	}
	return result;
}
