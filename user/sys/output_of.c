// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/output_of.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"

#define TOLD_MAX 400

/* An engine wraps the words of a hook in many of its own. */
static int tell_failure(char *text)
{
	char *ours = strstr(text, "portcullis: ");
	__free char *line =
		pc_text_replace(pc_text_trim(ours ? strsep(&ours, "\n") : text), "\n", " ");
	size_t len = strlen(line);

	return len > TOLD_MAX ? pc_fail(EIO, "...%s", line + len - TOLD_MAX) :
				pc_fail(EIO, "%s", line);
}

/* A file, unlike a pipe, has an end although the program has left a daemon behind. */
int pc_output_of(const char *const *words, char **output)
{
	__close int file = memfd_create("output", MFD_CLOEXEC);
	__free char *path = pc_format("/proc/self/fd/%d", file), *text = NULL;
	posix_spawn_file_actions_t actions;
	int error, status = 0;
	size_t len;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, file, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, file, STDERR_FILENO);
	error = posix_spawnp(&child, *words, &actions, NULL, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		return pc_fail(error, "cannot run %s: %s", *words, strerror(error));
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	PC_TRY(pc_file_read(AT_FDCWD, path, SIZE_MAX, &text, &len));
	if (status)
		return len ? tell_failure(text) : pc_fail(EIO, "it failed, and said nothing");
	if (output)
		*output = pc_take(text);
	return 0;
}
