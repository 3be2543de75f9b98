// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/process.h"

#include <string.h>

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

const char *pc_boot_id(void)
{
	static char id[37];
	__free char *text = NULL;

	if (!*id &&
	    !pc_file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", SIZE_MAX, &text, NULL))
		snprintf(id, sizeof(id), "%s", text);
	return id;
}
