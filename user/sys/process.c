// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/process.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

/* Fields of /proc/PID/stat, counted from the one after the name. */
enum {
	STATE,
	PARENT,
	THREADS = 17,
	STARTED = 19,
};

int pc_process_stat(pid_t pid, struct pc_process_stat *stat)
{
	__free char *path = pc_format("/proc/%d/stat", pid), *text = NULL;
	char *name, *rest, *fields[STARTED + 1] = { 0 };

	PC_TRY(pc_file_read(AT_FDCWD, path, SIZE_MAX, &text, NULL));
	name = strchr(text, '(');
	rest = strrchr(text, ')');
	if (!name || !rest)
		return pc_fail(ESRCH, "process %d has ended", pid);
	*rest = 0;
	rest += 2;
	for (size_t i = 0; i < PC_COUNT(fields); i++)
		fields[i] = strsep(&rest, " ");
	/* A process whose first thread has exited looks like a zombie too. */
	if (!fields[STARTED] || (*fields[STATE] == 'Z' && !strcmp(fields[THREADS], "1")))
		return pc_fail(ESRCH, "process %d has ended", pid);
	snprintf(stat->comm, sizeof(stat->comm), "%s", name + 1);
	stat->parent = (pid_t)strtol(fields[PARENT], NULL, 10);
	stat->started = strtoull(fields[STARTED], NULL, 10);
	return 0;
}

bool pc_process_is_alive(pid_t pid, uint64_t started)
{
	struct pc_process_stat stat;

	return pid > 0 && !pc_process_stat(pid, &stat) && stat.started == started;
}

static int read_status(pid_t pid, const char *key, int base, uint64_t *number)
{
	__free char *path = pc_format("/proc/%d/status", pid), *text = NULL;
	const char *line;

	PC_TRY(pc_file_read(AT_FDCWD, path, SIZE_MAX, &text, NULL));
	line = strstr(text, key);
	if (!line)
		return pc_fail(ESRCH, "process %d has ended", pid);
	*number = strtoull(line + strlen(key), NULL, base);
	return 0;
}

int pc_process_user(pid_t pid, uid_t *uid)
{
	uint64_t number;

	PC_TRY(read_status(pid, "\nUid:", 10, &number));
	*uid = number;
	return 0;
}

bool pc_process_may_gain(pid_t pid, uint64_t capabilities)
{
	uint64_t bounds;

	return !read_status(pid, "\nCapBnd:", 16, &bounds) && (bounds & capabilities);
}

void pc_process_find_daemons(const char *name, pc_pids *pids)
{
	__vec pc_pids all = { 0 };
	struct pc_process_stat stat;
	uid_t uid;

	pc_process_list(&all);
	pc_vec_each(pid, &all)
		if (!pc_process_stat(*pid, &stat) && !strcmp(stat.comm, name) &&
		    !pc_process_user(*pid, &uid) && !uid && pc_process_shares(*pid, "ns/pid"))
			pc_vec_push(pids, *pid);
}

void pc_process_words(pid_t pid, pc_strings *words)
{
	__free char *path = pc_format("/proc/%d/cmdline", pid), *text = NULL;
	size_t len;

	if (pc_file_read(AT_FDCWD, path, SIZE_MAX, &text, &len))
		return;
	for (size_t at = 0; at < len; at += strlen(text + at) + 1)
		pc_vec_push(words, pc_strdup(text + at));
}

static char *link_of(pid_t pid, const char *link)
{
	return pid ? pc_format("/proc/%d/%s", pid, link) : pc_format("/proc/self/%s", link);
}

bool pc_process_shares(pid_t pid, const char *link)
{
	return pid && pc_processes_share(0, pid, link);
}

bool pc_processes_share(pid_t one, pid_t other, const char *link)
{
	__free char *ours = link_of(one, link), *theirs = link_of(other, link);
	struct stat a, b;

	return !stat(ours, &a) && !stat(theirs, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

void pc_process_list(pc_pids *pids)
{
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, "/proc", DT_DIR, &names);
	pc_vec_each(name, &names)
		if (**name > '0' && **name <= '9')
			pc_vec_push(pids, (pid_t)strtol(*name, NULL, 10));
}

const char *pc_boot_id(void)
{
	static char id[37];
	__free char *text = NULL;

	if (!*id &&
	    !pc_file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", SIZE_MAX, &text, NULL))
		snprintf(id, sizeof(id), "%s", text);
	return id;
}

bool pc_process_has_open(pid_t pid, const char *path)
{
	__free char *directory = pc_format("/proc/%d/fd", pid), *real = realpath(path, NULL);
	__strings pc_strings fds = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_LNK, &fds);
	pc_vec_each(fd, &fds) {
		__free char *link = pc_format("%s/%s", directory, *fd);
		__free char *target = pc_file_read_link(AT_FDCWD, link);

		if (real && target && !strcmp(target, real))
			return true;
	}
	return false;
}
