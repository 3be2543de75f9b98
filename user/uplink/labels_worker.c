// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The worker that answers this node's gateways. A gateway speaks for the session whose socket it
 * has, and no other.
 */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "fleet/node_state.h"
#include "inspect/plan.h"
#include "uplink/labels.h"

#define TICK_US 100000
#define RETRY (500 * PC_MILLISECOND)
#define CHECK_EVERY (2 * PC_SECOND)
#define TIMEOUT (3 * PC_SECOND)
#define DIAL_TIMEOUT PC_SECOND /* for a question that comes while there is no connection */
#define QUESTION_MAX (1 << 20)

struct worker {
	struct pc_uplink_labels labels;
	int64_t dialed, next_try, next_check;
};

struct caller {
	struct worker *worker;
	uint64_t session;
};

static int note(struct worker *p, int result)
{
	if (result == -EINPROGRESS)
		return result;
	if (result) {
		pc_fleet_disconnect(p->labels.link->fleet);
		p->next_try = pc_clock_now(CLOCK_MONOTONIC) + RETRY;
	}
	p->next_check = pc_clock_now(CLOCK_MONOTONIC) + CHECK_EVERY;
	pc_uplink_tell(p->labels.link, result);
	return result;
}

static int try_to_connect(struct worker *p)
{
	struct pc_uplink *link = p->labels.link;

	if (!link->fleet->is_dialing)
		p->dialed = pc_clock_now(CLOCK_MONOTONIC);
	return note(p, pc_uplink_connect(link, false) ?: pc_uplink_labels_resume(&p->labels));
}

/* A database that is back is found at once, and one that drops packets delays few questions. */
static void seek_connection(struct worker *p)
{
	struct pc_fleet *fleet = p->labels.link->fleet;

	if (fleet->connection)
		pc_fleet_take_notices(fleet);
	while (!fleet->connection && try_to_connect(p) == -EINPROGRESS &&
	       pc_clock_now(CLOCK_MONOTONIC) - p->dialed <
		       (fleet->has_connected ? DIAL_TIMEOUT : TIMEOUT))
		pc_clock_sleep(PC_MILLISECOND);
}

static int serve(struct caller *c, json_t *question, json_t **found)
{
	struct pc_uplink_labels *labels = &c->worker->labels;
	json_t *reads = json_object_get(question, "reads");
	int result;

	seek_connection(c->worker);
	result = json_is_array(reads) ?
			 pc_uplink_labels_read(labels, reads, found) :
			 pc_uplink_labels_change(labels, c->session,
						 json_object_get(question, "change"));
	if (result && result != -ENOTCONN) /* which is told anyway; the next check clears this */
		pc_uplink_tell(labels->link, result);
	return result;
}

static void on_trouble(struct bufferevent *stream, short what, void *caller)
{
	bufferevent_free(stream);
	free(caller);
}

static void on_question(struct bufferevent *stream, void *caller)
{
	struct evbuffer *in = bufferevent_get_input(stream);

	for (char *line; (line = evbuffer_readln(in, NULL, EVBUFFER_EOL_LF)); free(line)) {
		json_auto_t *question = json_loads(line, 0, NULL), *found = NULL, *reply = NULL;
		__free char *text = NULL;

		reply = serve(caller, question, &found) ?
				json_pack("{s:o}", "failure", pc_json_text(pc_error_message())) :
				json_pack("{s:O?}", "found", found);
		text = pc_json_dump(reply);
		evbuffer_add_printf(bufferevent_get_output(stream), "%s\n", text);
	}
	if (evbuffer_get_length(in) > QUESTION_MAX ||
	    evbuffer_get_length(bufferevent_get_output(stream)) > 16 * QUESTION_MAX)
		on_trouble(stream, 0, caller);
}

static void call_back(struct worker *p, const struct pc_gateway_key *key)
{
	struct pc_uplink *link = p->labels.link;
	__free char *path = pc_plan_directory(link->host.instance->state_dir, key->session);
	__free char *name = pc_format("%" PRIu64 PC_PLAN_FLEET, (uint64_t)key->netns);
	__close int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = pc_plan_socket_address(directory, name);
	struct bufferevent *stream;
	struct caller *caller;

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return;
	caller = pc_alloc(sizeof(*caller));
	*caller = (struct caller){ p, key->session };
	stream =
		pc_must(bufferevent_socket_new(link->loop, pc_take_fd(&fd), BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(stream, on_question, NULL, on_trouble, caller);
	bufferevent_enable(stream, EV_READ);
}

static void on_wakeup(evutil_socket_t wakeup, short what, void *worker)
{
	struct pc_gateway_key key;

	while (read(wakeup, &key, sizeof(key)) == sizeof(key))
		call_back(worker, &key);
}

static void on_tick(evutil_socket_t fd, short what, void *worker)
{
	int64_t now = pc_clock_now(CLOCK_MONOTONIC);
	struct worker *p = worker;
	struct pc_uplink *link = p->labels.link;

	if (link->is_stopping)
		event_base_loopbreak(link->loop);
	else if (!link->fleet->connection && now >= p->next_try)
		try_to_connect(p);
	else if (link->fleet->connection && now >= p->next_check)
		note(p, pc_uplink_labels_check(&p->labels));
	else if (link->fleet->connection && pc_fleet_take_notices(link->fleet) < 0)
		note(p, -ENOTCONN);
}

int pc_uplink_run_labels(struct pc_uplink *link)
{
	json_auto_t *changes = json_array(), *sessions = json_object();
	struct worker p = { { link, .changes = changes, .sessions = sessions } };
	__close int wakeup = pc_node_state_open_wakeup(link->host.instance->state_dir);
	struct event *woken, *tick;

	PC_TRY(wakeup);
	link->fleet->patience = TIMEOUT;
	woken = pc_must(event_new(link->loop, wakeup, EV_READ | EV_PERSIST, on_wakeup, &p));
	tick = pc_must(event_new(link->loop, -1, EV_PERSIST, on_tick, &p));
	event_add(woken, NULL);
	event_add(tick, &(struct timeval){ .tv_usec = TICK_US });
	seek_connection(&p);
	event_base_dispatch(link->loop);
	event_free(woken);
	event_free(tick);
	return 0;
}
