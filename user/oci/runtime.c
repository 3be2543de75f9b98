// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/runtime.h"

#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "inspect/client_trust.h"
#include "inspect/plan.h"
#include "oci/lock_down.h"
#include "oci/spec.h"

struct call {
	char **argv;
	int verb; /* the index of the runtime's command, or of the end */
	const char *log, *log_format;
};

/*
 * Returns whether argv[*at] is that option, and moves on to its value if that is a word of its own.
 */
static bool take_option(char **argv, int *at, const char *name, const char **value)
{
	const char *word = argv[*at] + strspn(argv[*at], "-");

	if (*argv[*at] != '-' || !pc_text_starts_with(word, name))
		return false;
	word += strlen(name);
	if (*word == '=')
		*value = word + 1;
	else if (!*word && argv[*at + 1])
		*value = argv[++*at];
	else
		return false;
	return true;
}

static struct call parse(char **argv)
{
	static const char *const valued[] = { "root", "criu", "rootless", "cgroup-manager",
					      "log-level" };
	struct call call = { argv, 1, .log_format = "" };
	const char *ignored;

	for (; argv[call.verb] && *argv[call.verb] == '-'; call.verb++) {
		bool taken = take_option(argv, &call.verb, "log", &call.log) ||
			     take_option(argv, &call.verb, "log-format", &call.log_format);

		for (size_t i = 0; !taken && i < PC_COUNT(valued); i++)
			taken = take_option(argv, &call.verb, valued[i], &ignored);
	}
	return call;
}

static const char *find_bundle(const struct call *call)
{
	const char *bundle = ".";

	for (int at = call->verb + 1; call->argv[at]; at++)
		if (!take_option(call->argv, &at, "bundle", &bundle))
			take_option(call->argv, &at, "b", &bundle);
	return bundle;
}

static int ask_state(const struct call *call, char *id, json_t **state)
{
	__vec PC_VEC(char *) words = { 0 };
	__close int reader = -1;
	posix_spawn_file_actions_t actions;
	int ends[2], error;
	pid_t child;

	for (int i = 0; i < call->verb; i++)
		pc_vec_push(&words, call->argv[i]);
	pc_vec_push(&words, "state");
	pc_vec_push(&words, id);
	pc_vec_push(&words, NULL);
	if (pipe2(ends, O_CLOEXEC))
		return pc_fail_errno("cannot make a pipe");
	reader = ends[0];
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	error = posix_spawnp(&child, call->argv[0], &actions, NULL, words.items, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (error)
		return pc_fail(error, "cannot run %s: %s", call->argv[0], strerror(error));
	*state = json_loadfd(reader, JSON_ALLOW_NUL, NULL);
	pc_close_at(&reader);
	waitpid(child, NULL, 0);
	return *state ? 0 :
			pc_fail(EIO, "%s does not tell the state of the container %s",
				call->argv[0], id);
}

/* An engine describes such a process in a file, and the container's id is its last word. */
static int prepare_exec(const struct call *call)
{
	__free char *directory = NULL;
	json_auto_t *state = NULL;
	const char *process = NULL;
	int at = call->verb + 1;
	uint64_t locked;

	for (; call->argv[at]; at++)
		if (!take_option(call->argv, &at, "process", &process))
			take_option(call->argv, &at, "p", &process);
	PC_TRY(pc_lock_down_find(&locked));
	if (locked) {
		PC_TRY(ask_state(call, call->argv[at - 1], &state));
		PC_TRY(pc_lock_down_check_exec(locked, (pid_t)pc_json_number(state, "pid"),
					       process));
		json_decref(pc_take(state));
	}
	if (!process || !pc_plan_exists(pc_instance_state_dir(), 0) ||
	    ask_state(call, call->argv[at - 1], &state))
		return 0;
	directory = pc_format("/proc/%d/root" PC_CONTAINER_CA_DIRECTORY,
			      (int)pc_json_number(state, "pid"));
	return access(directory, F_OK) ?
		       0 :
		       pc_spec_add_variables(process, pc_json_string(state, "bundle"));
}

static int intercept(const struct pc_hook_options *options, const struct call *call)
{
	static const char *const makers[] = { "create", "run", "restore", NULL };
	char **words = call->argv + call->verb;
	json_auto_t *state = NULL;
	char **id = words;

	while (*id && id[1])
		id++;
	if (*words && pc_text_choice(*words, makers) >= 0)
		return pc_spec_add_hooks(*id, find_bundle(call), options);
	if (*words && !strcmp(*words, "exec"))
		return prepare_exec(call);
	if (!*words || strcmp(*words, "start") != 0 || !words[1])
		return 0;
	PC_TRY(ask_state(call, *id, &state));
	return pc_json_is(state, "status", "created") ? pc_hook(options, state) : 0;
}

/* An engine takes the cause of a failure from the runtime's log. */
static void log_failure(const struct call *call)
{
	__free char *message = pc_format("portcullis: %s", pc_error_message());
	json_auto_t *entry =
		json_pack("{s:s,s:o,s:s}", "level", "error", "msg", pc_json_text(message), "time",
			  pc_time_format(pc_clock_now(CLOCK_REALTIME)).text);
	__free char *line = pc_json_dump(entry);
	__fclose FILE *log =
		call->log && !strcmp(call->log_format, "json") ? fopen(call->log, "ae") : NULL;

	if (log)
		fprintf(log, "%s\n", line);
}

int pc_runtime_wrap(const struct pc_hook_options *options, char **argv)
{
	struct call call = parse(argv);
	int result = pc_hook_stands_aside(options) ? 0 : intercept(options, &call);

	if (!result) {
		execvp(argv[0], argv);
		result = pc_fail_errno("cannot run %s", argv[0]);
	}
	log_failure(&call);
	return result;
}
