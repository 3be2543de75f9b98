// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/listener.h"

#include <malloc.h>
#include <sys/socket.h>

#include "gateway/credential_files.h"
#include "gateway/decisions.h"
#include "gateway/held.h"
#include "gateway/kernel.h"
#include "pc/gateway_start.h"

#define ACCEPTS_AT_ONCE 16
#define START_SECONDS 600 /* for the session to begin, which it does after the gateway */
#define ENDING_LOOKS 1000 /* a millisecond apart */

static struct {
	struct event_base *loop;
	LIST_HEAD(, pc_connection) connections;
	unsigned int count, most, age;
	bool has_begun, was_busy;
} listener;

void pc_listener_forget(struct pc_connection *c)
{
	if (!c->link.le_prev)
		return;
	LIST_REMOVE(c, link);
	listener.count--;
}

/* Whoever connects without having been steered here gets nothing. */
static bool accept_one(int from)
{
	union pc_sockaddr address = { 0 };
	__close int fd =
		accept4(from, &address.any, &(socklen_t){ sizeof(address) }, SOCK_NONBLOCK);
	struct pc_endpoint client = { .port = ntohs(address.v4.sin_port) };
	struct pc_steered steered;
	struct pc_connection *c;

	if (fd < 0)
		return errno == ECONNABORTED;
	pc_addr_from_sockaddr(&address.any, &client.addr);
	if (pc_kernel_accept(&client, &steered))
		return true;
	c = pc_connection_new(listener.loop, pc_take_fd(&fd), &steered);
	LIST_INSERT_HEAD(&listener.connections, c, link);
	listener.has_begun = listener.was_busy = true;
	if (++listener.count <= listener.most) {
		pc_connection_run(c);
		return true;
	}
	pc_connection_report(c, PC_REASON_GATEWAY_LIMIT, "too many connections are open");
	pc_channel_reset(&c->channels[PC_CLIENT]);
	pc_connection_free(c);
	return true;
}

static void on_connection(evutil_socket_t fd, short what, void *unused)
{
	for (int i = 0; i < ACCEPTS_AT_ONCE && accept_one(fd); i++)
		continue;
}

static void on_second(evutil_socket_t fd, short what, void *unused)
{
	bool is_live =
		pc_kernel_accept(&(struct pc_endpoint){ 0 }, &(struct pc_steered){ 0 }) != -ESRCH;

	for (struct pc_connection *c = LIST_FIRST(&listener.connections), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		pc_connection_tick(c);
	}
	pc_holds_tick();
	if (listener.was_busy)
		malloc_trim(0);
	listener.was_busy = listener.count;
	listener.has_begun |= is_live;
	if ((!is_live && (listener.has_begun || ++listener.age > START_SECONDS)) ||
	    pc_credential_files_are_lost())
		event_base_loopbreak(listener.loop);
}

static void on_control(evutil_socket_t fd, short what, void *unused)
{
	event_base_loopbreak(listener.loop);
}

static bool is_delivering(void)
{
	struct pc_connection *c;

	LIST_FOREACH(c, &listener.connections, link)
		if (c->dial || !c->channels[PC_CLIENT].at_end ||
		    pc_channel_backlog(&c->channels[PC_SERVER]))
			return true;
	return false;
}

/* A process may end as soon as it has written its request. That still goes on, and is reported. */
static void wind_up(void)
{
	while (accept_one(PC_GATEWAY_FD_LISTENER4) || accept_one(PC_GATEWAY_FD_LISTENER6))
		continue;
	for (int i = 0; i < ENDING_LOOKS && is_delivering(); i++) {
		event_base_loopexit(listener.loop, &(struct timeval){ .tv_usec = 1000 });
		event_base_dispatch(listener.loop);
	}
	for (struct pc_connection *c = LIST_FIRST(&listener.connections), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		pc_connection_free(c);
	}
}

static struct event *watch(int fd, short what, event_callback_fn call, const struct timeval *time)
{
	struct event *event = pc_must(event_new(listener.loop, fd, what, call, listener.loop));

	event_add(event, time);
	return event;
}

static struct event *watch_listener(int fd)
{
	bool exists =
		!getsockopt(fd, SOL_SOCKET, SO_TYPE, &(int){ 0 }, &(socklen_t){ sizeof(int) });

	return watch(fd, exists ? EV_READ | EV_PERSIST : 0, on_connection, NULL);
}

int pc_listener_run(unsigned int most_connections)
{
	struct event *events[5];

	listener.most = most_connections;
	listener.loop = event_base_new();
	if (!listener.loop)
		return pc_fail_errno("cannot make an event loop");
	events[0] = watch_listener(PC_GATEWAY_FD_LISTENER4);
	events[1] = watch_listener(PC_GATEWAY_FD_LISTENER6);
	events[2] = watch(PC_GATEWAY_FD_CONTROL, EV_READ, on_control, NULL);
	events[3] = watch(-1, EV_PERSIST, on_second, &(struct timeval){ .tv_sec = 1 });
	events[4] = watch(PC_GATEWAY_FD_DECISIONS, EV_READ | EV_PERSIST, pc_decisions_accept, NULL);
	event_base_dispatch(listener.loop);
	wind_up();
	for (size_t i = 0; i < PC_COUNT(events); i++)
		event_free(events[i]);
	event_base_free(listener.loop);
	return 0;
}
