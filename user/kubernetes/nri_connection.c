// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kubernetes/nri_connection.h"

#include <event2/bufferevent.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define RETRY_US 250000

struct pc_nri_connection {
	const char *path;
	pc_nri_listener *listener;
	void *context;
	struct event *retry;
	struct bufferevent *socket; /* NULL between conversations */
	struct pc_nri_plugin plugin;
	uint32_t conversation;
	bool has_complained;
};

static void hang_up(struct pc_nri_connection *l)
{
	pc_nri_plugin_clear(&l->plugin);
	if (l->socket)
		bufferevent_free(pc_take(l->socket));
}

static void try_later(struct pc_nri_connection *l, const char *cause)
{
	if (!l->has_complained)
		pc_say("no connection to the runtime at %s: %s; trying again", l->path, cause);
	l->has_complained = true;
	hang_up(l);
	event_add(l->retry, &(struct timeval){ .tv_usec = RETRY_US });
}

static void on_notice(const struct pc_nri_notice *notice, void *link)
{
	const struct pc_nri_connection *l = link;

	l->listener(notice,
		    notice->event == PC_NRI_STARTING ?
			    (uint64_t)l->conversation << 32 | notice->stream :
			    0,
		    l->context);
}

static void on_input(struct bufferevent *socket, void *link)
{
	struct pc_nri_connection *l = link;
	bool was_up = pc_nri_connection_is_up(l);

	if (pc_nri_plugin_read(&l->plugin, bufferevent_get_input(socket))) {
		try_later(l, pc_error_message());
	} else if (!was_up && pc_nri_connection_is_up(l)) {
		pc_say("connected to %s", l->plugin.runtime ?: "the runtime");
		l->has_complained = false;
	}
}

static void on_end(struct bufferevent *socket, short what, void *link)
{
	try_later(link, what & BEV_EVENT_EOF ? "it has hung up" : strerror(errno));
}

static void dial(evutil_socket_t unused, short what, void *link)
{
	__close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un to = { AF_UNIX };
	struct pc_nri_connection *l = link;

	snprintf(to.sun_path, sizeof(to.sun_path), "%s", l->path);
	if (fd < 0 || connect(fd, (struct sockaddr *)&to, sizeof(to))) {
		try_later(l, errno == ENOENT ? "there is no such socket, so NRI may be off" :
					       strerror(errno));
		return;
	}
	l->socket = pc_must(bufferevent_socket_new(event_get_base(l->retry), pc_take_fd(&fd),
						   BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(l->socket, on_input, NULL, on_end, l);
	bufferevent_enable(l->socket, EV_READ);
	l->conversation++;
	l->listener(NULL, 0, l->context);
	l->plugin = (struct pc_nri_plugin){ on_notice, l, bufferevent_get_output(l->socket) };
	pc_nri_plugin_begin(&l->plugin);
}

struct pc_nri_connection *pc_nri_connection_new(struct event_base *loop, const char *path,
						pc_nri_listener *listener, void *context)
{
	struct pc_nri_connection *l = pc_alloc(sizeof(*l));

	*l = (struct pc_nri_connection){ path, listener, context,
					 pc_must(evtimer_new(loop, dial, l)) };
	event_active(l->retry, EV_TIMEOUT, 0);
	return l;
}

void pc_nri_connection_free(struct pc_nri_connection *l)
{
	if (!l)
		return;
	hang_up(l);
	event_free(l->retry);
	free(l);
}

bool pc_nri_connection_is_up(const struct pc_nri_connection *l)
{
	return l->plugin.is_synchronized;
}

void pc_nri_connection_answer(struct pc_nri_connection *l, pc_nri_ticket ticket,
			      const char *refusal)
{
	if (l->socket && ticket >> 32 == l->conversation)
		pc_nri_plugin_answer(&l->plugin, (uint32_t)ticket, refusal);
}

void pc_nri_connection_adjust(struct pc_nri_connection *l, pc_nri_ticket ticket,
			      const pc_strings *variables, const char *hook)
{
	if (l->socket && ticket >> 32 == l->conversation)
		pc_nri_plugin_adjust(&l->plugin, (uint32_t)ticket, variables, hook);
}

struct event *pc_nri_connection_deadline(const struct pc_nri_connection *l,
					 event_callback_fn callback, void *context)
{
	struct event *timer = pc_must(evtimer_new(event_get_base(l->retry), callback, context));
	int64_t ms = l->plugin.patience_ms / 2;

	event_add(timer, &(struct timeval){ ms / 1000, ms % 1000 * 1000 });
	return timer;
}
