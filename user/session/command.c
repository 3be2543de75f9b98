// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The command stays in our process group, so the terminal's signals and a shell's job control reach
 * it directly, and it can read the terminal. So does any other signal to the group. What is sent to
 * us alone is passed on.
 */
#include "session/command.h"

#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "confine/own_proc.h"
#include "sys/cgroup.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

struct caller_signals {
	sigset_t mask;
	struct sigaction on_child;
};

static int take_signals(struct pc_command *command, struct caller_signals *saved)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &saved->mask);
	/* Were SIGCHLD ignored, the command's status would be thrown away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &saved->on_child);
	command->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	return command->signals < 0 ? pc_fail_errno("cannot catch signals") : 0;
}

/*
 * Returns only on failure, with the status to exit with. It waits for a byte from @parent: if that
 * died before the record names this process, a sweep would take the session for over, and kill it.
 */
static int become_command(struct pc_live_session *session, struct pc_identity *identity,
			  char *const *argv, const struct caller_signals *saved, int parent)
{
	if (pc_confinement_enter(&session->confinement) || pc_identity_assume(identity) ||
	    read(parent, &(char){ 0 }, 1) != 1)
		return PC_EXIT_FAILURE;
	sigaction(SIGCHLD, &saved->on_child, NULL);
	sigprocmask(SIG_SETMASK, &saved->mask, NULL);
	execvp(argv[0], argv);
	if (errno == ENOENT) {
		pc_error_set("%s: command not found", argv[0]);
		return EXIT_NOT_FOUND;
	}
	pc_error_set("cannot execute %s: %m", argv[0]);
	return EXIT_CANNOT_EXECUTE;
}

/* The socket closes on a successful exec. Otherwise it carries the child's message. */
static int await_exec(struct pc_command *command, int report)
{
	char message[PIPE_BUF + 1] = "";
	int status = 0;

	if (read(report, message, PIPE_BUF) <= 0)
		return 0;
	waitpid(command->pid, &status, 0);
	command->status = WEXITSTATUS(status);
	return pc_fail(ECHILD, "%s", message);
}

int pc_command_start(struct pc_command *command, struct pc_live_session *session,
		     struct pc_identity *identity, char *const *argv)
{
	__close int report = -1, child_end = -1;
	struct caller_signals saved;
	int ends[2];

	PC_TRY(take_signals(command, &saved));
	pc_own_proc_permit(&session->confinement, session->cgroup,
			   identity->changes ? identity->uid : getuid());
	pc_witness_await(&command->witness);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return pc_fail_errno("cannot make a socket pair");
	report = ends[0];
	child_end = ends[1];
	command->pid = pc_cgroup_fork(session->cgroup->fd);
	PC_TRY(command->pid);
	if (!command->pid) {
		int status;

		close(report);
		status = become_command(session, identity, argv, &saved, child_end);
		dprintf(child_end, "%s", pc_error_message());
		_exit(status);
	}
	pc_witness_forget(&command->witness); /* the command was not there for those */
	pc_close_at(&child_end);
	if (pc_session_set_command(session, command->pid))
		pc_say("warning: %s", pc_error_message());
	send(report, "", 1, MSG_NOSIGNAL);
	return await_exec(command, report);
}

void pc_command_clear(struct pc_command *command)
{
	pc_witness_stop(&command->witness);
	pc_close_at(&command->signals);
}

static bool is_in_foreground(void)
{
	__close int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

static bool is_pending(int signal_number)
{
	sigset_t pending;

	return !sigpending(&pending) && sigismember(&pending, signal_number);
}

/*
 * Stops as the command did, so that the caller's shell sees the job stop, and continues it after.
 */
static void stop_too(struct pc_command *command, int signal_number)
{
	bool foreground = is_in_foreground();
	bool told = command->told_to_stop || is_pending(SIGTSTP);
	sigset_t only;

	/* Whoever stops just a background command will continue just that one. */
	command->told_to_stop = false;
	if (!foreground && !told && signal_number != SIGTTIN && signal_number != SIGTTOU)
		return;
	pc_follower_resign(command->follower);
	sigemptyset(&only);
	sigaddset(&only, signal_number);
	/* An editor suspends its whole job, but its signal cannot leave the session. */
	kill(foreground ? 0 : getpid(), signal_number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

static void on_child_change(struct pc_command *command)
{
	int status;

	while (waitpid(command->pid, &status, WNOHANG | WUNTRACED) > 0) {
		if (WIFSTOPPED(status)) {
			stop_too(command, WSTOPSIG(status));
			continue;
		}
		command->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		command->pid = 0;
		event_base_loopbreak(pc_follower_loop(command->follower));
		return;
	}
}

static bool is_for_command(const struct signalfd_siginfo *info)
{
	/*
	 * The terminal signals the whole group, except that a hang-up goes to the session's leader.
	 */
	if (info->ssi_code == SI_KERNEL)
		return (info->ssi_signo == SIGHUP || info->ssi_signo == SIGCONT) &&
		       getsid(0) == getpid();
	/* Our own SIGPIPE counts as sent by us. */
	return info->ssi_code <= 0 && info->ssi_pid != (uint32_t)getpid();
}

static void pass_on(struct pc_command *command, const struct signalfd_siginfo *info)
{
	bool has_it = pc_witness_saw(&command->witness, info->ssi_signo) &&
		      getpgid(command->pid) == getpgrp();

	if (!has_it && is_for_command(info) && info->ssi_pid != (uint32_t)command->pid)
		kill(command->pid, (int)info->ssi_signo);
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
	struct pc_command *command = context;
	struct signalfd_siginfo info;

	while (command->pid && read(fd, &info, sizeof(info)) == sizeof(info)) {
		command->told_to_stop |= info.ssi_signo == SIGTSTP;
		if (info.ssi_signo == SIGCHLD)
			on_child_change(command);
		else
			pass_on(command, &info);
	}
	/* What is left has not come to us, as when a SIGCONT has cancelled a stop. */
	command->witness.seen = 0;
}

int pc_command_wait(struct pc_command *command, struct pc_follower *follower)
{
	struct event *ready = pc_must(event_new(pc_follower_loop(follower), command->signals,
						EV_READ | EV_PERSIST, on_signal, command));
	int result;

	command->follower = follower;
	event_add(ready, NULL);
	result = pc_follower_run(follower);
	event_free(ready);
	return result;
}
