// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "approvals/deciders.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "approvals/held.h"
#include "approvals/provenance.h"
#include "base/text.h"

#define DEFAULT_USER "nobody"
#define AT_ONCE 8

enum status {
	APPROVES,
	REFUSES,
	LEAVES_IT,
	CANNOT_RUN = 126,
};

struct pc_decider_run {
	json_t *request;
	pid_t pid; /* 0 once it has ended */
};

static bool can_change_user(void)
{
	cap_t sets = pc_must(cap_get_proc());
	cap_flag_value_t value = CAP_CLEAR;

	cap_get_flag(sets, CAP_SETUID, CAP_EFFECTIVE, &value);
	cap_free(sets);
	return value == CAP_SET;
}

int pc_deciders_init(struct pc_deciders *d, const struct pc_approvals *approvals)
{
	const char *user = approvals->user ?: DEFAULT_USER;
	const struct passwd *account;
	uint64_t number = 0;
	int error;

	if (!approvals->decider.len)
		return 0;
	account = pc_text_number(user, UINT32_MAX - 1, &number) ? getpwuid(number) : getpwnam(user);
	*d = (struct pc_deciders){ approvals, account ? account->pw_uid : number,
				   account ? account->pw_gid : number };
	if (!d->uid)
		return pc_fail(
			EINVAL,
			"the decider cannot run as '%s'; give approvals.user a user other than root",
			user);
	if (!can_change_user())
		return pc_fail(
			EPERM,
			"a decider must not run as root, and this process cannot change users; a host agent keeps that right only if its config has a decider when it starts");
	setfsgid(d->gid);
	setfsuid(d->uid);
	error = faccessat(AT_FDCWD, approvals->decider.items[0], X_OK, AT_EACCESS) ? errno : 0;
	setfsuid(geteuid());
	setfsgid(getegid());
	return error ? pc_fail(error, "cannot run the decider %s as %s: %s",
			       approvals->decider.items[0], user, strerror(error)) :
		       0;
}

static void end_run(struct pc_decider_run *run)
{
	if (run->pid > 0) {
		kill(-run->pid, SIGKILL);
		kill(run->pid, SIGKILL);
		waitpid(run->pid, NULL, 0);
	}
	json_decref(run->request);
}

void pc_deciders_clear(struct pc_deciders *d)
{
	pc_vec_each(run, &d->runs)
		end_run(run);
	free(d->runs.items);
	*d = (struct pc_deciders){ 0 };
}

/* It gets nothing of ours: no variable, no descriptor and no terminal. */
static void become_decider(const struct pc_deciders *d, const char *state_dir,
			   const json_t *request)
{
	char *environment[] = { "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", NULL };
	__free char *line = pc_json_dump(request);
	int log = pc_keepers_log_open(state_dir), input = memfd_create("request", 0);
	pc_strings words = d->approvals->decider;
	sigset_t none;

	sigemptyset(&none);
	pc_vec_push(&words, NULL);
	if (dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 ||
	    dprintf(input, "%s\n", line) < 0 || lseek(input, 0, SEEK_SET) ||
	    dup2(input, STDIN_FILENO) < 0 || setsid() < 0 || chdir("/") || setgroups(0, NULL) ||
	    setgid(d->gid) || setuid(d->uid) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL)) {
		pc_say("cannot start the decider as user %u: %m", d->uid);
		return;
	}
	closefrom(STDERR_FILENO + 1);
	signal(SIGPIPE, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execve(words.items[0], words.items, environment);
	pc_say("cannot run the decider %s as user %u: %m", words.items[0], d->uid);
}

static char *tell_outcome(int status)
{
	if (WIFSIGNALED(status))
		return pc_format("has been killed by signal %d", WTERMSIG(status));
	if (WEXITSTATUS(status) == APPROVES)
		return pc_strdup("has decided");
	if (WEXITSTATUS(status) == REFUSES) /* as an exception in Python does, too */
		return pc_strdup("has exited with 1; any output is in keepers.log");
	if (WEXITSTATUS(status) == CANNOT_RUN)
		return pc_strdup("cannot be run; see keepers.log in the state directory");
	return pc_format("has failed with status %d", WEXITSTATUS(status));
}

static void conclude(const struct pc_deciders *d, const char *state_dir, struct pc_decider_run *run,
		     int status)
{
	__free char *outcome = tell_outcome(status);
	__free char *cause =
		pc_format("the decider %s %s", d->approvals->decider.items[0], outcome);

	run->pid = 0;
	if (status != W_EXITCODE(LEAVES_IT, 0) &&
	    pc_held_decide(
		    state_dir, run->request,
		    &(struct pc_decision){ status == W_EXITCODE(APPROVES, 0), "decider", cause }))
		pc_say("warning: %s, but that has had no effect: %s", cause, pc_error_message());
}

static bool is_same(const json_t *request, const json_t *other)
{
	return pc_json_is(request, "id", pc_json_string(other, "id"));
}

/* Returns how many still run. */
static size_t look_at_runs(struct pc_deciders *d, const char *state_dir, const json_t *held)
{
	size_t kept = 0, running = 0;

	pc_vec_each(run, &d->runs) {
		bool is_held = false;
		int status;

		for (size_t i = 0; i < json_array_size(held); i++)
			is_held |= is_same(run->request, json_array_get(held, i));
		if (!is_held) {
			end_run(run);
			continue;
		}
		if (run->pid && waitpid(run->pid, &status, WNOHANG) > 0)
			conclude(d, state_dir, run, status);
		running += !!run->pid;
		d->runs.items[kept++] = *run;
	}
	d->runs.len = kept;
	return running;
}

static bool has_run(const struct pc_deciders *d, const json_t *request)
{
	pc_vec_each(run, &d->runs)
		if (is_same(run->request, request))
			return true;
	return false;
}

static void start(struct pc_deciders *d, const char *state_dir, json_t *request)
{
	struct pc_decider_run run = { json_incref(request), fork() };

	if (!run.pid) {
		become_decider(d, state_dir, request);
		_exit(CANNOT_RUN);
	}
	if (run.pid < 0)
		conclude(d, state_dir, &run, W_EXITCODE(CANNOT_RUN, 0));
	pc_vec_push(&d->runs, run);
}

void pc_deciders_tend(struct pc_deciders *d, const char *state_dir, uint64_t session,
		      struct pc_store *store, struct pc_collector *collector)
{
	json_auto_t *held = json_array();
	size_t running, i;
	json_t *request;

	if (!d->approvals || pc_held_list(state_dir, session, held))
		return;
	running = look_at_runs(d, state_dir, held);
	json_array_foreach(held, i, request) {
		if (has_run(d, request) || running++ >= AT_ONCE)
			continue;
		pc_provenance_add(store, collector, request);
		start(d, state_dir, request);
	}
}
