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
		return pc_fail(EIO, "%s",
			       len ? pc_text_trim(text + (len > TOLD_MAX ? len - TOLD_MAX : 0)) :
				     "it failed, and said nothing");
	if (output)
		*output = pc_take(text);
	return 0;
}
