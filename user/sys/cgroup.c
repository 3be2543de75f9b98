// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/cgroup.h"

#include <fts.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "sys/mounts.h"

#define KILL_TIMEOUT (30 * PC_SECOND)
#define NOT_MOUNTED \
	"no cgroup2 filesystem is mounted here; run 'mount -t cgroup2 none /sys/fs/cgroup' (or on a directory below it where cgroup v1 is in use). 'ip netns exec' hides it; use 'nsenter --net' instead"

int pc_cgroup_name_of(pid_t pid, char **name)
{
	__free char *path =
		pid ? pc_format("/proc/%d/cgroup", pid) : pc_strdup("/proc/self/cgroup");
	__free char *memberships = NULL;
	char *rest, *line;

	PC_TRY(pc_file_read(AT_FDCWD, path, SIZE_MAX, &memberships, NULL));
	rest = memberships;
	while ((line = strsep(&rest, "\n"))) {
		if (pc_text_starts_with(line, "0::")) {
			*name = pc_strdup(line + 3);
			return 0;
		}
	}
	return pc_fail(ENOENT, NOT_MOUNTED);
}

int pc_cgroup_path(const char *name, char **path)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read(&mounts));
	pc_vec_each(mount, &mounts.list) {
		if (!strcmp(mount->type, "cgroup2") && pc_path_is_within(name, mount->root) &&
		    pc_mount_is_visible(mount)) {
			name += strcmp(mount->root, "/") ? strlen(mount->root) : 0;
			*path = pc_format("%s%s", mount->point, strcmp(name, "/") ? name : "");
			return 0;
		}
	}
	return pc_fail(ENOENT, NOT_MOUNTED);
}

int pc_cgroup_of(pid_t pid, char **path)
{
	__free char *name = NULL;

	PC_TRY(pc_cgroup_name_of(pid, &name));
	return pc_cgroup_path(name, path);
}

int pc_cgroup_name(const char *directory, char **name)
{
	__mounts struct pc_mounts mounts = { 0 };
	__free char *path = realpath(directory, NULL), *procs = NULL;
	const struct pc_mount *mount;

	if (!path)
		return pc_fail_errno("cannot find the cgroup %s", directory);
	PC_TRY(pc_mounts_read(&mounts));
	mount = pc_mounts_find(&mounts, path);
	procs = pc_format("%s/cgroup.procs", path);
	if (!mount || strcmp(mount->type, "cgroup2") != 0 || access(procs, F_OK))
		return pc_fail(ENOTDIR, "%s is not a directory of a cgroup2 filesystem", directory);
	*name = pc_mount_path_inside(mount, path);
	if (**name)
		return 0;
	free(pc_take(*name));
	return pc_fail(EINVAL,
		       "%s is the root cgroup, which holds the whole machine; name one below it",
		       directory);
}

int pc_cgroup_see_as_host(void)
{
	__close int namespace = open("/proc/1/ns/cgroup", O_RDONLY | O_CLOEXEC);

	if (namespace < 0 || setns(namespace, CLONE_NEWCGROUP))
		return pc_fail(
			errno,
			"cannot enter the host's cgroup namespace: %m; this needs CAP_SYS_ADMIN and CAP_SYS_PTRACE");
	return 0;
}

bool pc_cgroup_is_ours(const char *name)
{
	const char *last = strrchr(name, '/') ?: "";

	return !strcmp(name, PC_CGROUP_KEEPERS) ||
	       (pc_text_starts_with(last, PC_CGROUP_PREFIX) &&
		strspn(last + strlen(PC_CGROUP_PREFIX), "0123456789abcdef") ==
			2 * sizeof(uint64_t));
}

int pc_cgroup_id(int cgroup, uint64_t *id)
{
	struct stat directory;

	if (fstat(cgroup, &directory))
		return pc_fail_errno("cannot identify the cgroup");
	*id = directory.st_ino;
	return 0;
}

static bool says_populated(int events)
{
	char text[128] = "";

	return pread(events, text, sizeof(text) - 1, 0) > 0 && strstr(text, "populated 1");
}

bool pc_cgroup_is_populated(int cgroup)
{
	__close int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);

	return events >= 0 && says_populated(events);
}

int pc_cgroup_fork(int cgroup)
{
	struct clone_args args = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = cgroup,
	};
	long pid = syscall(SYS_clone3, &args, sizeof(args));

	if (pid < 0)
		return pc_fail(
			errno,
			"cannot start a process in the session's cgroup: %m; clone3 must be allowed, and the cgroup must not be threaded");
	return (int)pid;
}

int pc_cgroup_move(const char *path, pid_t pid)
{
	__free char *procs = pc_format("%s/cgroup.procs", path), *number = pc_format("%d", pid);

	return pc_file_write(AT_FDCWD, procs, number);
}

int pc_cgroup_kill(int cgroup)
{
	__close int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + KILL_TIMEOUT;

	while (events >= 0 && says_populated(events)) {
		PC_TRY(pc_file_write(cgroup, "cgroup.kill", "1"));
		if (pc_clock_now(CLOCK_MONOTONIC) > deadline)
			return pc_fail(
				EBUSY,
				"some of the session's processes will not die; they stay under its policy, and a later command will try again");
		poll(&(struct pollfd){ events, POLLPRI }, 1, 100);
	}
	return 0;
}

/* Visits each cgroup after those below it. A session can nest them deeper than a path can name. */
static int walk(const char *path, int (*visit)(const FTSENT *, void *), void *context)
{
	FTS *tree = fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOSTAT | FTS_XDEV,
			     NULL);
	const FTSENT *entry;
	int result = 0;

	if (!tree)
		return pc_fail_errno("cannot read the cgroup %s", path);
	while (!result && (entry = fts_read(tree)))
		if (entry->fts_info == FTS_DP)
			result = visit(entry, context);
	fts_close(tree);
	return result;
}

static int collect_id(const FTSENT *entry, void *ids)
{
	pc_vec_push((pc_cgroup_ids *)ids, entry->fts_ino);
	return 0;
}

void pc_cgroup_collect_ids(const char *path, pc_cgroup_ids *ids)
{
	walk(path, collect_id, ids);
}

bool pc_cgroup_is_among(const pc_cgroup_ids *ids, uint64_t id)
{
	pc_vec_each(each, ids)
		if (*each == id)
			return true;
	return false;
}

static int collect_pids(const FTSENT *entry, void *pids)
{
	__free char *path = pc_format("%s/cgroup.procs", entry->fts_accpath), *text = NULL;
	char *rest, *line;

	if (pc_file_read(AT_FDCWD, path, SIZE_MAX, &text, NULL))
		return 0;
	rest = text;
	while ((line = strsep(&rest, "\n")))
		if (*line > '0')
			pc_vec_push((pc_pids *)pids, (pid_t)strtol(line, NULL, 10));
	return 0;
}

void pc_cgroup_collect_pids(const char *path, pc_pids *pids)
{
	walk(path, collect_pids, pids);
}

static int remove_one(const FTSENT *entry, void *unused)
{
	if (rmdir(entry->fts_accpath) && errno != ENOENT)
		return pc_fail_errno("cannot remove the cgroup %.300s", entry->fts_path);
	return 0;
}

int pc_cgroup_remove(const char *path)
{
	return !rmdir(path) || errno == ENOENT ? 0 : walk(path, remove_one, NULL);
}

int pc_cgroup_leave_unit(const char *session_path)
{
	__free char *own = NULL, *keepers = NULL;

	PC_TRY(pc_cgroup_of(0, &own));
	if (strcmp(strrchr(own, '.') ?: "", ".service") != 0 && !strstr(own, "/kubepods") &&
	    !pc_path_is_within(own, session_path))
		return 0;
	PC_TRY(pc_cgroup_path(PC_CGROUP_KEEPERS, &keepers));
	if (mkdir(keepers, 0755) && errno != EEXIST)
		return pc_fail_errno("cannot create %s", keepers);
	return pc_cgroup_move(keepers, getpid());
}

char *pc_cgroup_of_slice(const char *slice)
{
	char *name = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&name, &len));

	for (const char *dash = slice; (dash = strchr(dash, '-')); dash++)
		fprintf(out, "/%.*s.slice", (int)(dash - slice), slice);
	fprintf(out, "/%s", slice);
	fclose(out);
	return pc_must(name);
}
