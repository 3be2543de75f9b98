// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/keeper.h"

#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "collector/follower.h"
#include "files/root_maps.h"
#include "loader/maps.h"
#include "session/inspection.h"
#include "session/sweep.h"
#include "sys/cgroup.h"

#define REPORT_FD 3
#define LOOK_US 100000

struct report {
	int result;
	bool stays;
	uint64_t id;
	char message[PIPE_BUF - 16];
};

struct watch {
	struct pc_keeper *keeper;
	struct pc_follower *follower;
};

int pc_keeper_claim(struct pc_keeper *k)
{
	k->id = k->session.cgroup->session;
	k->lock = pc_instance_share(k->host.instance, PC_LOCK_KEEPER(k->id));
	return k->lock < 0 ? k->lock : 0;
}

static bool is_needed(const struct pc_keeper *k)
{
	return k->lock >= 0 &&
	       (pc_files_need_holding(&k->session.files) || k->session.has_gateways ||
		(k->session.kind != PC_KIND_RUN &&
		 !pc_instance_is_locked(k->host.instance, PC_LOCK_AGENT)));
}

/* Whoever started us may be waiting for the end of our output. */
static void leave_caller(const struct pc_keeper *k)
{
	__close int null = open("/dev/null", O_RDWR);
	__close int log = pc_keepers_log_open(k->host.instance->state_dir);

	if (pc_cgroup_leave_unit(k->session.cgroup->path) || chdir("/"))
		pc_say("warning: the session's keeper may be killed along with this command's unit: %s",
		       pc_error_message());
	setsid();
	prctl(PR_SET_NAME, "portcullis-keep");
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(log < 0 ? null : log, STDERR_FILENO);
}

/* A reload brings its own keeper. */
static void look(evutil_socket_t fd, short what, void *context)
{
	struct watch *watch = context;
	struct pc_keeper *k = watch->keeper;
	struct pc_session now;
	int result;

	if (!pc_instance_is_locked(k->host.instance, PC_LOCK_AGENT))
		pc_sweep_session(&k->host, k->id);
	result = pc_map_find_session(k->host.instance, k->id, &now);
	if (result == -ENOENT) /* it may have been ended without its store */
		pc_inspection_end(&k->host, k->id);
	if (result || now.closed || now.generation != k->session.cgroup->generation)
		event_base_loopbreak(pc_follower_loop(watch->follower));
	else if (k->session.has_gateways)
		pc_inspection_tend(&k->session);
}

static int keep(struct pc_keeper *k)
{
	struct pc_follow follow = { k->host.instance, k->host.store, k->host.collector };
	__follower struct pc_follower *follower = NULL;
	struct watch watch = { k };
	struct event *timer;
	int result;

	PC_TRY(pc_follower_new(&follow, &follower));
	watch.follower = follower;
	timer = pc_must(event_new(pc_follower_loop(follower), -1, EV_PERSIST, look, &watch));
	event_add(timer, &(struct timeval){ .tv_usec = LOOK_US });
	result = pc_follower_run(follower);
	event_free(timer);
	if (!result)
		pc_roots_depend_on_caller(k->session.cgroup, false);
	return result;
}

static int serve(pc_keeper_work *work, const void *context)
{
	struct pc_keeper k = { .session = PC_LIVE_SESSION_INIT, .lock = -1 };
	struct report report = { 0 };

	k.session.host = &k.host;
	signal(SIGPIPE, SIG_IGN);
	pc_interrupt_defer_in_child();
	report.result = work(&k, context);
	report.id = k.id;
	report.stays = !report.result && is_needed(&k);
	snprintf(report.message, sizeof(report.message), "%s", pc_error_message());
	if (report.stays) {
		pc_instance_unlock(k.host.instance, k.id);
		pc_unix_sockets_clear(&k.session.confinement.open_sockets);
		pc_files_release(&k.session.files);
		leave_caller(&k);
		pc_interrupt_forget();
		malloc_trim(0);
	}
	if (write(REPORT_FD, &report, sizeof(report)) < 0 || close(REPORT_FD) ||
	    (report.stays && keep(&k)))
		pc_say("the keeper of session " PC_ID_FORMAT " has failed: %s", k.id,
		       pc_error_message());
	pc_session_clear(&k.session);
	pc_host_close(&k.host);
	return 0;
}

int pc_keeper_run(pc_keeper_work *work, const void *context, uint64_t *id)
{
	struct report report = { 0 };
	__close int reader = -1;
	ssize_t got;
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return pc_fail_errno("cannot make a pipe");
	reader = ends[0];
	child = fork();
	if (!child) {
		dup2(ends[1], REPORT_FD);
		closefrom(REPORT_FD + 1);
		_exit(serve(work, context));
	}
	close(ends[1]);
	if (child < 0)
		return pc_fail_errno("cannot start a process");
	got = read(reader, &report, sizeof(report));
	if (!report.stays)
		waitpid(child, NULL, 0);
	if (got != sizeof(report))
		return pc_fail(ECHILD, "the process that pins the policy has been killed");
	if (report.result)
		return pc_fail(-report.result, "%s", report.message);
	*id = report.id;
	return 0;
}
