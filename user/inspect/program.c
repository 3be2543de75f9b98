// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * With the program inside ours, there is no second file to install, and a gateway that is started
 * again after an upgrade is still of the version that wrote its plan.
 */
#include "inspect/program.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>

#include "base/embed.h"
#include "base/memory.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10 /* since Linux 6.3, which may otherwise forbid it */
#endif

PC_EMBED(pc_gateway_image, PC_EMBEDDED_FILE(PC_GATEWAY_IMAGE) "pc_gateway_image_end:\n");
PC_EMBEDDED_LABEL(pc_gateway_image_end);

static int open_image(void)
{
	ssize_t size = (ssize_t)((uintptr_t)pc_gateway_image_end - (uintptr_t)pc_gateway_image);
	__close int fd =
		memfd_create(PC_GATEWAY_PROGRAM, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);

	if (fd < 0 && errno == EINVAL)
		fd = memfd_create(PC_GATEWAY_PROGRAM, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || write(fd, pc_gateway_image, size) != size ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK))
		return pc_fail(errno,
			       "cannot make its program: %m; vm.memfd_noexec must be below 2");
	return pc_take_fd(&fd);
}

/* Each is first moved out of the way of the numbers that the others are to get. */
static void give(posix_spawn_file_actions_t *actions, const int *fds, int image)
{
	int spare = image > PC_GATEWAY_FDS ? image : PC_GATEWAY_FDS;

	for (int i = 0; i < PC_GATEWAY_FDS; i++)
		spare = fds[i] > spare ? fds[i] : spare;
	spare++;
	for (int i = 0; i <= PC_GATEWAY_FDS; i++) {
		int fd = i < PC_GATEWAY_FDS ? fds[i] : image;

		if (fd < 0)
			posix_spawn_file_actions_addopen(actions, spare + i, "/dev/null", O_RDWR,
							 0);
		else
			posix_spawn_file_actions_adddup2(actions, fd, spare + i);
	}
	for (int i = 0; i <= PC_GATEWAY_FDS; i++)
		posix_spawn_file_actions_adddup2(actions, spare + i, i);
	posix_spawn_file_actions_addclosefrom_np(actions, PC_GATEWAY_FDS + 1);
	posix_spawn_file_actions_addchdir_np(actions, "/");
}

int pc_gateway_program_spawn(char *const *words, const int fds[PC_GATEWAY_FDS], pid_t *pid)
{
	__free char *path = pc_format("/proc/self/fd/%d", PC_GATEWAY_FDS);
	__close int image = open_image();
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int error;

	PC_TRY(image);
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	give(&actions, fds, image);
	error = posix_spawn(pid, path, &actions, &attributes, words, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error ? pc_fail(error, "cannot run its program: %s", strerror(error)) : 0;
}
