// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/fleet.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "fleet/node_state.h"
#include "session/session.h"
#include "uplink/uplink.h"

#define WORKERS 2
#define LAST_WORDS (5 * PC_SECOND)

struct worker {
	struct pc_agent_fleet *fleet;
	pid_t pid;
	int socket;
	struct event *event;
	json_t *state; /* NULL until it has told one */
};

struct pc_agent_fleet {
	struct event_base *loop;
	const char *state_dir;
	char *uri;
	struct worker workers[WORKERS];
	bool has_failed;
};

struct pc_fleet_state pc_agent_fleet_state(const struct pc_agent_fleet *f)
{
	struct pc_fleet_state state = { f->uri };

	for (const struct worker *p = f->workers; f->uri && p < f->workers + WORKERS; p++) {
		state.is_starting |= !p->state;
		state.failure =
			state.failure ?: json_string_value(json_object_get(p->state, "failure"));
		state.behind += pc_json_number(p->state, "behind");
	}
	return state;
}

static void set_state(struct worker *p, json_t *state)
{
	struct pc_agent_fleet *f = p->fleet;
	const char *failure;

	json_decref(p->state);
	p->state = state;
	failure = pc_agent_fleet_state(f).failure;
	if (failure && !f->has_failed)
		pc_say("warning: %s; events wait in the store, and volumes behind a URL fail closed",
		       failure);
	else if (!failure && f->has_failed)
		pc_say("the fleet's database is back");
	f->has_failed = failure;
}

/* Returns whether the worker is still there. */
static bool hear(struct worker *p)
{
	char text[PC_UPLINK_MESSAGE_MAX];
	ssize_t len;

	while ((len = recv(p->socket, text, sizeof(text), MSG_DONTWAIT)) > 0)
		set_state(p, json_loadb(text, len, 0, NULL));
	return len < 0 && errno == EAGAIN;
}

static void start(struct worker *p);

static void on_event(evutil_socket_t fd, short what, void *worker)
{
	struct worker *p = worker;

	if (p->socket >= 0 && hear(p))
		return;
	event_del(p->event);
	if (what & EV_TIMEOUT) {
		start(p);
		return;
	}
	pc_close_at(&p->socket);
	if (!pc_json_has(p->state, "failure"))
		set_state(p, json_pack("{s:s}", "failure",
				       "the process that talks to the fleet has ended"));
	event_assign(p->event, p->fleet->loop, -1, 0, on_event, p);
	event_add(p->event, &(struct timeval){ .tv_sec = 1 });
}

/*
 * The URI is in no command line and no variable. The agent's queue of commands buries the process.
 */
static int spawn(struct worker *p)
{
	const char *words[] = { "portcullis", "fleet", "worker",
				pc_uplink_workers[p - p->fleet->workers], NULL };
	__free char *node = pc_node_name();
	json_auto_t *given =
		json_pack("{s:s,s:o}", "uri", p->fleet->uri, "node", pc_json_text(node));
	__free char *text = pc_json_dump(given);
	posix_spawn_file_actions_t actions;
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno;
	p->socket = ends[0];
	send(p->socket, text, strlen(text), MSG_NOSIGNAL);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	error = posix_spawn(&p->pid, "/proc/self/exe", &actions, NULL, (char **)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	return error;
}

static void start(struct worker *p)
{
	if (spawn(p)) {
		on_event(-1, EV_READ, p);
		return;
	}
	event_assign(p->event, p->fleet->loop, p->socket, EV_READ | EV_PERSIST, on_event, p);
	event_add(p->event, NULL);
}

static void stop(struct worker *p, int64_t deadline)
{
	int64_t left;

	event_del(p->event);
	while (p->socket >= 0 && hear(p)) {
		left = deadline - pc_clock_now(CLOCK_MONOTONIC);
		if (left <= 0 && !kill(p->pid, SIGKILL))
			break;
		poll(&(struct pollfd){ p->socket, POLLIN }, 1, (int)(left / PC_MILLISECOND) + 1);
	}
	pc_close_at(&p->socket);
}

static void stop_all(struct pc_agent_fleet *f, int64_t patience)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + patience;

	for (int i = 0; i < WORKERS; i++)
		shutdown(f->workers[i].socket, SHUT_WR);
	for (int i = 0; i < WORKERS; i++)
		stop(&f->workers[i], deadline);
	if (patience && (pc_agent_fleet_state(f).behind || pc_agent_fleet_state(f).failure))
		pc_say("warning: the fleet may lack the last events until this agent is started again");
	for (int i = 0; i < WORKERS; i++)
		json_decref(pc_take(f->workers[i].state));
	free(pc_take(f->uri));
}

struct pc_agent_fleet *pc_agent_fleet_new(struct event_base *loop, const char *state_dir)
{
	struct pc_agent_fleet *f = pc_alloc(sizeof(*f));

	*f = (struct pc_agent_fleet){ loop, state_dir };
	for (struct worker *p = f->workers; p < f->workers + WORKERS; p++)
		*p = (struct worker){ f, .socket = -1,
				      .event = pc_must(evtimer_new(loop, on_event, p)) };
	return f;
}

void pc_agent_fleet_free(struct pc_agent_fleet *f)
{
	if (!f)
		return;
	stop_all(f, LAST_WORDS);
	for (int i = 0; i < WORKERS; i++)
		event_free(f->workers[i].event);
	free(f);
}

int pc_agent_fleet_use(struct pc_agent_fleet *f, const char *uri, const char *secret)
{
	int was_member = pc_node_state_set_member(f->state_dir, uri, secret);

	PC_TRY(was_member);
	if (was_member && !uri)
		pc_say("warning: with no 'fleet' and no " PC_FLEET_VARIABLE
		       ", this node leaves its fleet, and knows only its own writers");
	if (uri && f->uri && !strcmp(uri, f->uri))
		return 0;
	stop_all(f, 0);
	f->uri = uri ? pc_strdup(uri) : NULL;
	for (int i = 0; uri && i < WORKERS; i++)
		start(&f->workers[i]);
	return 0;
}
