// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/witness.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"

#define PENDING "\nShdPnd:"

/* Runs in a child that exits at once, so that the command stays our only child. */
static bool spawn_and_report(int channel)
{
	posix_spawn_file_actions_t files;
	pid_t pid;

	return !posix_spawn_file_actions_init(&files) &&
	       !posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO) &&
	       !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
	       !posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO) &&
	       !posix_spawn(&pid, "/bin/cat", &files, NULL, (char *[]){ "cat", NULL },
			    (char *[]){ NULL }) &&
	       write(channel, &pid, sizeof(pid)) == sizeof(pid);
}

void pc_witness_launch(struct pc_witness *witness)
{
	__close int theirs = -1;
	sigset_t all, before;
	int ends[2];

	*witness = (struct pc_witness){ -1, -1, .seen = witness->seen };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	witness->input = ends[0];
	theirs = ends[1];
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	witness->launcher = fork();
	if (!witness->launcher)
		_exit(!spawn_and_report(theirs));
	sigprocmask(SIG_SETMASK, &before, NULL);
}

/* Where SIGCHLD is ignored, waitpid fails, but only once the child has ended. */
void pc_witness_await(struct pc_witness *witness)
{
	__free char *directory = NULL;
	pid_t pid;

	if (witness->launcher <= 0)
		return;
	waitpid(witness->launcher, NULL, 0);
	witness->launcher = 0;
	if (recv(witness->input, &pid, sizeof(pid), MSG_DONTWAIT) != sizeof(pid))
		return;
	directory = pc_format("/proc/%d", pid);
	witness->process = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* If it has ended meanwhile, the number may be another process's by now. */
	if (!recv(witness->input, &pid, sizeof(pid), MSG_DONTWAIT))
		pc_close_at(&witness->process);
}

void pc_witness_stop(struct pc_witness *witness)
{
	pc_witness_await(witness);
	if (witness->process >= 0)
		pidfd_send_signal(witness->process, SIGKILL, NULL, 0); /* it may be stopped */
	pc_close_at(&witness->process);
	pc_close_at(&witness->input);
}

static uint64_t pending_in(const struct pc_witness *witness)
{
	__free char *status = NULL;
	const char *line;

	if (witness->process < 0 ||
	    pc_file_read(witness->process, "status", SIZE_MAX, &status, NULL))
		return 0;
	line = strstr(status, PENDING);
	return line ? strtoull(line + strlen(PENDING), NULL, 16) : 0;
}

/* A signal stays pending for good, so a witness serves once. What both have is counted later. */
static void take_pending(struct pc_witness *witness)
{
	struct pc_witness old = *witness;
	uint64_t pending = pending_in(&old), meanwhile;

	if (!pending)
		return;
	pc_witness_launch(witness);
	pc_witness_await(witness);
	meanwhile = pending_in(&old);
	witness->seen |= pending | (meanwhile & ~pending_in(witness));
	pc_witness_stop(&old);
}

bool pc_witness_saw(struct pc_witness *witness, unsigned int signal_number)
{
	uint64_t bit = 1ULL << (signal_number - 1), seen;

	take_pending(witness);
	seen = witness->seen;
	witness->seen &= ~bit;
	return seen & bit;
}

void pc_witness_forget(struct pc_witness *witness)
{
	take_pending(witness);
	witness->seen = 0;
}
