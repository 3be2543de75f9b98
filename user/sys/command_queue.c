// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/command_queue.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"

struct command {
	pc_strings argv;
	pc_command_done *done;
	uint64_t tag;
	void *context;
};

struct pc_command_queue {
	PC_VEC(struct command) queue;
	size_t next; /* the one that runs, if any does */
	pid_t running;
	int words; /* its standard error */
	struct event *child_ended;
};

static int spawn(struct pc_command_queue *commands)
{
	const struct command *command = &commands->queue.items[commands->next];
	posix_spawn_file_actions_t actions;
	int error;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	commands->words = memfd_create("command", MFD_CLOEXEC);
	if (commands->words >= 0)
		posix_spawn_file_actions_adddup2(&actions, commands->words, STDERR_FILENO);
	error = posix_spawn(&commands->running, "/proc/self/exe", &actions, NULL,
			    command->argv.items, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		pc_say("cannot start 'portcullis %s': %s", command->argv.items[1], strerror(error));
	return -error;
}

/* Passes on what it has said, and returns the last line. */
static char *take_words(struct pc_command_queue *commands)
{
	__free char *path = pc_format("/proc/self/fd/%d", commands->words), *text = NULL;
	char *rest = pc_file_read(AT_FDCWD, path, SIZE_MAX, &text, NULL) ? NULL : text;
	const char *line, *last = "portcullis: the command that was to do it has failed";

	pc_close_at(&commands->words);
	while ((line = strsep(&rest, "\n")))
		if (*line)
			pc_say_plain(last = line);
	return pc_strdup(last);
}

static void conclude(struct pc_command_queue *commands, bool succeeded)
{
	struct command command = commands->queue.items[commands->next++];
	__free char *last_words = take_words(commands);

	commands->running = 0;
	if (commands->next == commands->queue.len)
		commands->next = commands->queue.len = 0;
	command.done(command.tag, succeeded ? NULL : last_words, command.context);
	pc_strings_clear(&command.argv);
}

static void start_next(struct pc_command_queue *commands)
{
	while (!commands->running && commands->next < commands->queue.len)
		if (spawn(commands))
			conclude(commands, false);
}

/* As the first process of a container, we are also given the keepers to bury. */
static void on_child_ended(evutil_socket_t number, short what, void *context)
{
	struct pc_command_queue *commands = context;
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == commands->running)
			conclude(commands, !status);
	start_next(commands);
}

struct pc_command_queue *pc_command_queue_new(struct event_base *loop)
{
	struct pc_command_queue *commands = pc_alloc(sizeof(*commands));

	commands->words = -1;
	commands->child_ended = pc_must(evsignal_new(loop, SIGCHLD, on_child_ended, commands));
	event_add(commands->child_ended, NULL);
	return commands;
}

void pc_command_queue_free(struct pc_command_queue *commands)
{
	if (!commands)
		return;
	for (size_t i = commands->next; i < commands->queue.len; i++)
		pc_strings_clear(&commands->queue.items[i].argv);
	free(commands->queue.items);
	pc_close_at(&commands->words);
	event_free(commands->child_ended);
	free(commands);
}

void pc_command_queue_add(struct pc_command_queue *commands, const char *const *words,
			  pc_command_done *done, uint64_t tag, void *context)
{
	struct command command = { .done = done, .tag = tag, .context = context };

	pc_vec_push(&command.argv, pc_strdup("portcullis"));
	for (; *words; words++)
		pc_vec_push(&command.argv, pc_strdup(*words));
	pc_vec_push(&command.argv, NULL);
	pc_vec_push(&commands->queue, command);
	start_next(commands);
}

bool pc_command_queue_are_done(const struct pc_command_queue *commands)
{
	return !commands->queue.len;
}
