// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/agent.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "agent/notify.h"
#include "agent/privileges.h"
#include "agent/status.h"
#include "agent/unable_node.h"
#include "base/clock.h"
#include "collector/pinned_rows.h"
#include "fleet/node_state.h"
#include "fleet/uri.h"
#include "loader/admitted_pods.h"
#include "loader/load.h"
#include "net/probes.h"
#include "session/attach.h"
#include "session/reload.h"
#include "session/sweep.h"
#include "sys/cgroup.h"

#define MICROSECOND 1000
#define TICK_US 25000
#define SWEEP_US 500000
#define REST_PER_SWEEP 30 /* times its length, which grows with the number of sessions */
#define REST_MAX (3 * PC_SECOND)
#define RETRY_US 10000000
#define PROOF_US 60000000
#define LAST_WORDS (2 * PC_SECOND)

static void clear_agent(struct pc_agent *a)
{
	pc_vec_each(event, &a->events)
		event_free(*event);
	free(a->events.items);
	pc_agent_fleet_free(a->fleet);
	free(a->fleet_uri);
	pc_pod_admission_free(a->pods);
	pc_cgroup_watch_free(a->cgroups);
	pc_command_queue_free(a->commands);
	pc_http_free(a->http);
	pc_output_free(a->output);
	pc_follower_free(a->follower);
	pc_host_close(&a->host);
	pc_config_free(a->config);
}

static void on_reloaded(uint64_t session, const char *failure, void *agent)
{
	((struct pc_agent *)agent)->metrics.reload_failures += failure != NULL;
}

static void reload_session(struct pc_agent *a, const struct pc_session_row *row, bool is_start)
{
	__free char *id = pc_format(PC_ID_FORMAT, row->id);
	__policy struct pc_policy *policy = NULL;

	if (is_start) {
		/*
		 * On a host, a restart must change no verdict. On a node, edits apply by
		 * themselves.
		 */
		if (!pc_reload_choose(row, a->config, &policy) && policy)
			pc_say("warning: session %s (%s) has an earlier policy of this config, until a reload",
			       row->name, id);
	} else if (pc_reload_choose(row, a->config, &policy)) {
		pc_say("warning: session %s (%s) keeps its policy: %s", row->name, id,
		       pc_error_message());
		a->metrics.reload_failures++;
	} else if (policy) {
		pc_command_queue_add(a->commands,
				     (const char *[]){ "reload", id, "--config",
						       pc_config_path(a->config), NULL },
				     on_reloaded, row->id, a);
	}
}

static int list_verified(const struct pc_host *host, pc_session_rows *rows)
{
	__vec pc_store_ids live = { 0 };

	PC_TRY(pc_store_list_live(host->store, false, &live));
	pc_vec_each(id, &live)
		if (pc_pinned_row_verify(host->instance, host->store, *id))
			pc_say("warning: session " PC_ID_FORMAT " may keep its policy: %s", *id,
			       pc_error_message());
	return pc_store_list_sessions(host->store, false, rows);
}

static void reload_sessions(struct pc_agent *a, bool is_start)
{
	__session_rows pc_session_rows rows = { 0 };

	if (list_verified(&a->host, &rows))
		pc_say("warning: the sessions keep their policies: %s", pc_error_message());
	pc_vec_each(row, &rows)
		if (pc_json_is(row->details, "config", pc_config_path(a->config)))
			reload_session(a, row, is_start);
}

/* Once the default file has been in use, its absence is a fault like any other. */
static int read_config(struct pc_agent *a, struct pc_config **config)
{
	stat(a->given_path ?: PC_DEFAULT_CONFIG, &a->config_file);
	if (a->given_path || !access(PC_DEFAULT_CONFIG, F_OK) || errno != ENOENT ||
	    (a->config && pc_config_is_read(a->config)))
		return pc_config_load(a->given_path ?: PC_DEFAULT_CONFIG, config);
	*config = pc_config_new(PC_DEFAULT_CONFIG);
	return 0;
}

static int listen_by(const struct pc_agent *a, const struct pc_config *config)
{
	const struct pc_agent_settings *settings = pc_config_agent(config);

	return pc_http_listen(a->http, settings->listens ? &settings->address : NULL);
}

static const char *fleet_uri_in(const struct pc_agent *a, const struct pc_config *config)
{
	return a->fleet_uri ?: pc_config_agent(config)->fleet;
}

static int join_fleet_by(const struct pc_agent *a, const struct pc_config *config)
{
	return pc_agent_fleet_use(a->fleet, fleet_uri_in(a, config),
				  pc_config_has_password(config) ? pc_config_path(config) : NULL);
}

/* Takes @config over if it succeeds. */
static int adopt(struct pc_agent *a, struct pc_config **config)
{
	__strings pc_strings warnings = { 0 };
	__config struct pc_config *old = NULL;
	__free char *cause = NULL;
	int result;

	PC_TRY(fleet_uri_in(a, *config) ? pc_fleet_uri_check(fleet_uri_in(a, *config)) : 0);
	PC_TRY(listen_by(a, *config));
	result = pc_output_open(a->output, pc_config_agent(*config)->events) ?:
			 join_fleet_by(a, *config);
	if (result) {
		cause = pc_strdup(pc_error_message());
		if (a->config)
			listen_by(a, a->config);
		return pc_fail(-result, "%s", cause);
	}
	old = a->config;
	a->config = pc_take(*config);
	pc_config_warnings(a->config, NULL, &warnings);
	pc_vec_each(line, &warnings)
		pc_say_plain(*line);
	if (pc_config_is_read(a->config) && pc_config_save(a->config, a->host.instance->state_dir))
		pc_say("warning: after a bad edit of the config, nothing will start: %s",
		       pc_error_message());
	reload_sessions(a, !old && !a->pods);
	pc_cgroup_watch_use(a->cgroups, a->config);
	if (a->pods)
		pc_pod_admission_use(a->pods, a->config);
	return 0;
}

static void on_hangup(evutil_socket_t number, short what, void *agent)
{
	__config struct pc_config *config = NULL;
	struct pc_agent *a = agent;

	pc_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64,
		  pc_clock_now(CLOCK_MONOTONIC) / MICROSECOND);
	a->is_settling = true;
	a->metrics.config_is_good = !read_config(a, &config) && !adopt(a, &config);
	if (a->metrics.config_is_good)
		return;
	pc_say_plain(pc_error_message());
	pc_say("the config is refused, and the running one stays");
}

static void on_rotated(evutil_socket_t number, short what, void *agent)
{
	struct pc_agent *a = agent;

	if (pc_output_open(a->output, pc_config_agent(a->config)->events))
		pc_say("warning: %s", pc_error_message());
}

static void on_stop(evutil_socket_t number, short what, void *agent)
{
	event_base_loopbreak(pc_follower_loop(((struct pc_agent *)agent)->follower));
}

/* Returns whether more could be written at once. */
static bool write_events(struct pc_agent *a)
{
	int result = pc_output_step(a->output);

	if (result < 0 && !a->metrics.output_is_failing)
		pc_say("%s; they wait in the store", pc_error_message());
	a->metrics.output_is_failing = result < 0;
	return result > 0;
}

static void on_tick(evutil_socket_t fd, short what, void *agent)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + (int64_t)TICK_US * MICROSECOND;
	struct pc_agent *a = agent;
	const char *status;

	while (write_events(a) && pc_clock_now(CLOCK_MONOTONIC) < deadline)
		;
	if (!a->is_settling || !pc_command_queue_are_done(a->commands) ||
	    pc_agent_fleet_state(a->fleet).is_starting ||
	    (a->pods && !pc_pod_admission_count(a->pods).is_connected))
		return;
	status = a->metrics.config_is_good ? "the config is in force" :
					     "the last config was refused";
	pc_say("%s: %s", a->has_started ? "reloaded" : "ready", status);
	pc_notify("READY=1\nSTATUS=%s", status);
	a->is_settling = false;
	a->has_started = true;
}

static void on_sweep(evutil_socket_t fd, short what, void *agent)
{
	int64_t start = pc_clock_now(CLOCK_MONOTONIC), rest;
	struct pc_agent *a = agent;

	if (start < a->next_sweep)
		return;
	pc_sweep(&a->host);
	rest = REST_PER_SWEEP * (pc_clock_now(CLOCK_MONOTONIC) - start);
	a->next_sweep = start + (rest < REST_MAX ? rest : REST_MAX);
}

static void on_retry(evutil_socket_t fd, short what, void *agent)
{
	struct pc_agent *a = agent;

	pc_cgroup_watch_retry(a->cgroups);
	if (a->pods)
		pc_pod_admission_retry(a->pods);
}

/* The kubelet replaces all files of a ConfigMap in one step, whichever has changed. */
static void on_look_at_config(evutil_socket_t fd, short what, void *agent)
{
	struct pc_agent *a = agent;
	struct stat now;

	if (!stat(pc_config_path(a->config), &now) &&
	    (now.st_ino != a->config_file.st_ino ||
	     memcmp(&now.st_ctim, &a->config_file.st_ctim, sizeof(now.st_ctim)) != 0))
		on_hangup(SIGHUP, EV_SIGNAL, a);
}

static void on_proof(evutil_socket_t fd, short what, void *agent)
{
	struct pc_agent *a = agent;

	a->has_proof = !pc_probe_connect(a->host.instance);
	if (!a->has_proof)
		pc_say("not ready: %s", pc_error_message());
}

static void on_watchdog(evutil_socket_t fd, short what, void *agent)
{
	pc_notify("WATCHDOG=1");
}

static void every(struct pc_agent *a, uint64_t microseconds, event_callback_fn callback)
{
	struct event *timer =
		pc_must(event_new(pc_follower_loop(a->follower), -1, EV_PERSIST, callback, a));

	event_add(timer, &(struct timeval){ (time_t)(microseconds / 1000000),
					    (suseconds_t)(microseconds % 1000000) });
	pc_vec_push(&a->events, timer);
}

static void on_signal(struct pc_agent *a, int number, event_callback_fn callback)
{
	struct event *event =
		pc_must(evsignal_new(pc_follower_loop(a->follower), number, callback, a));

	event_add(event, NULL);
	pc_vec_push(&a->events, event);
}

static void schedule(struct pc_agent *a)
{
	uint64_t watchdog = pc_notify_watchdog_period();

	on_signal(a, SIGHUP, on_hangup);
	on_signal(a, SIGUSR1, on_rotated);
	on_signal(a, SIGINT, on_stop);
	on_signal(a, SIGTERM, on_stop);
	every(a, TICK_US, on_tick);
	every(a, SWEEP_US, on_sweep);
	every(a, RETRY_US, on_retry);
	every(a, PROOF_US, on_proof);
	if (a->node->nri)
		every(a, SWEEP_US, on_look_at_config);
	if (watchdog)
		every(a, watchdog / 4 + 1, on_watchdog);
}

static int open_parts(struct pc_agent *a)
{
	struct pc_follow follow = { .visit = pc_metrics_count,
				    .context = &a->metrics,
				    .is_agent = true };
	struct event_base *loop;

	PC_TRY(pc_attach_check_pins());
	PC_TRY(pc_host_open(&a->host, true));
	if (!pc_instance_lock(a->host.instance, PC_LOCK_AGENT, false))
		return pc_fail(EBUSY, "another agent is running on %s",
			       a->host.instance->state_dir);
	PC_TRY(pc_output_new(a->host.store, a->host.instance->state_dir, &a->output));
	follow.instance = a->host.instance;
	follow.store = a->host.store;
	follow.collector = a->host.collector;
	PC_TRY(pc_store_get_cursor(a->host.store, &follow.query.cursor));
	PC_TRY(pc_follower_new(&follow, &a->follower));
	loop = pc_follower_loop(a->follower);
	schedule(a);
	a->http = pc_http_new(loop, pc_status_pages, a);
	a->commands = pc_command_queue_new(loop);
	a->fleet = pc_agent_fleet_new(loop, a->host.instance->state_dir);
	if (a->node->nri)
		a->pods = pc_pod_admission_new(loop, a->node, &a->host, a->commands);
	return pc_cgroup_watch_new(loop, a->commands, &a->cgroups);
}

/* A restart after a bad edit goes on with the config that was in force before it. */
static int read_first_config(struct pc_agent *a, struct pc_config **config)
{
	a->metrics.config_is_good = !read_config(a, config);
	if (a->metrics.config_is_good)
		return 0;
	return pc_config_load_last_good(a->given_path ?: PC_DEFAULT_CONFIG, pc_instance_state_dir(),
					config);
}

static int wind_up(struct pc_agent *a)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + LAST_WORDS;

	pc_notify("STOPPING=1");
	if (pc_collector_drain(a->host.collector))
		pc_say("warning: the last events wait in the kernel: %s", pc_error_message());
	while (pc_output_backlog(a->output) && !a->metrics.output_is_failing &&
	       pc_clock_now(CLOCK_MONOTONIC) < deadline)
		if (!write_events(a))
			pc_clock_sleep(PC_MILLISECOND);
	return 0;
}

static bool has_decider(const struct pc_policy *policy)
{
	return policy->approvals.decider.len;
}

/* Only the kernel's own word counts. A full disk or a missing right must not switch a node off. */
static bool is_unable(const struct pc_agent *a, int failure)
{
	__free char *cause = pc_strdup(pc_error_message()), *cgroup = NULL;
	bool is_lasting = failure == -EINVAL || failure == -EACCES || failure == -E2BIG ||
			  failure == -ENOTSUP || failure == -ESRCH || failure == -ENOENT ||
			  (a->follower && failure == -EIO);
	/* With a follower, it is the live try that has failed. */
	bool is_refused =
		a->host.collector && is_lasting &&
		(a->follower || !pc_prog_group_is_loaded(a->host.instance, PC_PROGS_CORE));

	if (pc_cgroup_of(0, &cgroup))
		return true;
	pc_error_set("%s", cause);
	return is_refused;
}

int pc_agent_run(const char *config_path, const struct pc_pod_settings *node)
{
	__cleanup(clear_agent) struct pc_agent a = { config_path, node, .is_settling = true };
	__config struct pc_config *config = NULL;
	int result;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGUSR1, SIG_IGN);
	a.fleet_uri = pc_node_state_take_variable();
	if (read_first_config(&a, &config)) {
		pc_say_plain(pc_error_message());
		return PC_EXIT_FAILURE;
	}
	PC_TRY(pc_privileges_drop(pc_config_has_policy(config, has_decider)));
	result = open_parts(&a) ?: pc_probe_connect(a.host.instance);
	if (result)
		return node->nri && is_unable(&a, result) ? pc_unable_node_run(config, node) :
							    result;
	pc_unwatched_pod_remove(a.host.instance->state_dir, NULL);
	a.has_proof = true;
	PC_TRY(adopt(&a, &config));
	PC_TRY(pc_follower_run(a.follower));
	return wind_up(&a);
}
