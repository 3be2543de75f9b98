// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ci/caller.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "sys/process.h"

#define PAYLOAD_MAX (32 << 20)

static bool is_caller(uint64_t uid)
{
	const char *sudo_uid = getenv("SUDO_UID");
	uint64_t caller = getuid();

	return (!sudo_uid || pc_text_number(sudo_uid, UINT32_MAX, &caller)) && uid == caller;
}

int pc_ci_caller_read(const char *variable, json_t **object)
{
	const char *path = getenv(variable);
	/* O_PATH, as opening a device or a FIFO in earnest can act or wait. */
	__close int fd = path ? open(path, O_PATH | O_CLOEXEC) : -1;
	__free char *link = pc_format("/proc/self/fd/%d", fd), *text = NULL;
	json_auto_t *value = NULL;
	struct stat file;
	size_t len;

	if (!path)
		return pc_fail(EINVAL, "%s is not set; the runner sets it, and sudo has to keep it",
			       variable);
	/* One message for all, which does not tell what exists where the caller cannot look. */
	if (fd < 0 || fstat(fd, &file) || !S_ISREG(file.st_mode) || !is_caller(file.st_uid))
		return pc_fail(EINVAL, "%s does not name a regular file that the caller owns",
			       variable);
	if (pc_file_read(AT_FDCWD, link, PAYLOAD_MAX, &text, &len))
		return pc_fail(EINVAL, "the file of %s is larger than %d MiB, or cannot be read",
			       variable, PAYLOAD_MAX >> 20);
	/* A title or a variable may hold any character. */
	value = json_loadb(text, len, JSON_ALLOW_NUL, NULL);
	if (!json_is_object(value))
		return pc_fail(EINVAL, "the file of %s is not a JSON object", variable);
	*object = pc_take(value);
	return 0;
}

static int check_user(pid_t pid, const char *name)
{
	uid_t uid;

	PC_TRY(pc_process_user(pid, &uid));
	if (!is_caller(uid))
		return pc_fail(EPERM, "%s (%d) belongs to another user than the caller", name, pid);
	return 0;
}

int pc_ci_caller_ancestor(const char *name, pid_t *pid)
{
	struct pc_process_stat stat;

	for (pid_t at = getppid(); at > 0; at = stat.parent) {
		PC_TRY(pc_process_stat(at, &stat));
		if (!pc_text_starts_with(stat.comm, name))
			continue;
		PC_TRY(check_user(at, name));
		*pid = at;
		return 0;
	}
	return pc_fail(ESRCH, "no %s process started this command; run it from a job, on the host",
		       name);
}
