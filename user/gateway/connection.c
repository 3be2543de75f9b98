// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/connection.h"

#include <string.h>

#include "gateway/kernel.h"
#include "gateway/listener.h"

#define TRUSTING_KEPT 256

/* Has the pid of the connection's process, if that has lately accepted a certificate of ours. */
static __u32 *trusting_place(const struct pc_connection *c)
{
	static __u32 pids[TRUSTING_KEPT];

	return &pids[c->steered.task.process.pid % TRUSTING_KEPT];
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
	struct pc_connection *c = context;

	if (what & EV_READ)
		pc_channel_receive(&c->channels[fd == c->channels[PC_SERVER].fd]);
	c->seconds_left = c->patience ?: c->seconds_left;
	pc_connection_run(c);
}

static void leave_phase(struct pc_connection *c)
{
	if (c->phase && c->phase->clear)
		c->phase->clear(c);
	free(c->state);
}

static bool change_phase(struct pc_connection *c)
{
	if (!c->next_phase)
		return false;
	leave_phase(c);
	c->phase = pc_take(c->next_phase);
	c->state = pc_alloc(c->phase->state_size + 1);
	c->told_end[PC_CLIENT] = c->told_end[PC_SERVER] = false;
	pc_connection_allow(c, PC_OPENING_TIME);
	return true;
}

struct pc_connection *pc_connection_new(struct event_base *loop, int fd,
					const struct pc_steered *steered)
{
	struct pc_connection *c = pc_alloc(sizeof(*c));

	c->loop = loop;
	c->steered = *steered;
	pc_channel_init(&c->channels[PC_CLIENT]);
	pc_channel_init(&c->channels[PC_SERVER]);
	pc_channel_attach(&c->channels[PC_CLIENT], loop, fd, on_ready, c);
	pc_channel_receive(&c->channels[PC_CLIENT]);
	pc_connection_enter(c, steered->is_proxy ? &pc_http1 : &pc_opening);
	return c;
}

void pc_connection_free(struct pc_connection *c)
{
	leave_phase(c);
	pc_listener_forget(c);
	pc_dial_free(c->dial);
	pc_channel_clear(&c->channels[PC_CLIENT]);
	pc_channel_clear(&c->channels[PC_SERVER]);
	pc_host_rules_clear(&c->host.rules);
	free(c->failure.cause);
	free(c->tunnel_request);
	free(c->websocket.target);
	pc_scrubber_clear(&c->websocket.scrubber);
	free(c);
}

/* What is read from one side can make output for either. */
static bool has_room(const struct pc_connection *c, enum pc_side side)
{
	size_t own = pc_channel_backlog(&c->channels[side]);

	if (c->phase->has_own_windows)
		return own < PC_CONNECTION_WINDOW;
	return pc_channel_backlog(&c->channels[!side]) < PC_BACKLOG_MAX &&
	       own < PC_CONNECTION_WINDOW;
}

static bool can_go_on(const struct pc_connection *c)
{
	return !c->next_phase && !c->is_over;
}

static void watch_client_tls(struct pc_connection *c, bool has_spoken)
{
	struct pc_channel *client = &c->channels[PC_CLIENT];

	if (c->has_used_tls || c->phase == &pc_closing || !SSL_is_init_finished(client->ssl))
		return;
	if (has_spoken) {
		*trusting_place(c) = c->steered.task.process.pid;
		c->has_used_tls = true;
	} else if (pc_channel_has_ended(client)) {
		pc_connection_report_leaving(c);
	}
}

/* All that one read has brought is dealt with, so that it leaves in one write. */
static bool deliver(struct pc_connection *c, enum pc_side side)
{
	struct pc_channel *channel = &c->channels[side];
	bool has_moved = false, may_read = has_room(c, side);
	const char *bytes;
	size_t len;

	while (may_read && can_go_on(c) && (len = pc_channel_peek(channel, &bytes)) &&
	       (len = c->phase->receive(c, side, bytes, len))) {
		pc_channel_consume(channel, len);
		has_moved = true;
	}
	if (side == PC_CLIENT && channel->ssl)
		watch_client_tls(c, has_moved);
	if (!can_go_on(c) || c->told_end[side] || !pc_channel_has_ended(channel))
		return has_moved;
	c->told_end[side] = true;
	if (c->phase->on_end)
		c->phase->on_end(c, side);
	return true;
}

static bool step(struct pc_connection *c)
{
	bool has_moved = change_phase(c);

	has_moved |= !c->redial && deliver(c, PC_SERVER);
	has_moved |= deliver(c, PC_CLIENT);
	if (can_go_on(c) && c->phase->advance)
		has_moved |= c->phase->advance(c);
	has_moved |= pc_channel_flush(&c->channels[PC_CLIENT]);
	has_moved |= pc_channel_flush(&c->channels[PC_SERVER]);
	return (has_moved || c->next_phase) && !c->is_over;
}

static bool wants_input(struct pc_connection *c, enum pc_side side)
{
	struct pc_channel *channel = &c->channels[side];

	if (c->phase->keeps_input || (side == PC_SERVER && c->redial))
		return evbuffer_get_length(channel->in) <= PC_HEAD_MAX;
	return has_room(c, side) && !pc_channel_peek(channel, &(const char *){ 0 });
}

void pc_connection_run(struct pc_connection *c)
{
	while (step(c))
		continue;
	if (c->is_over) {
		pc_connection_free(c);
		return;
	}
	pc_channel_wait(&c->channels[PC_CLIENT], wants_input(c, PC_CLIENT));
	pc_channel_wait(&c->channels[PC_SERVER], wants_input(c, PC_SERVER));
}

void pc_connection_tick(struct pc_connection *c)
{
	bool is_dialling = !c->failure.reason && (c->dial || c->redial > PC_REDIAL_DUE);

	if (is_dialling && ++c->dial_seconds == PC_OPENING_TIME) {
		pc_connection_fail(c, PC_REASON_NO_ANSWER, "cannot connect in time");
		pc_connection_allow(c, PC_OPENING_TIME);
	} else if (is_dialling || c->seconds_left--) {
		return;
	} else if (c->phase->on_timeout) {
		pc_connection_allow(c, PC_CLOSING_TIME);
		c->phase->on_timeout(c);
	} else {
		c->is_over = true;
	}
	pc_connection_run(c);
}

static void on_dialled(int fd, void *context)
{
	struct pc_connection *c = context;

	pc_dial_free(pc_take(c->dial));
	if (fd < 0)
		pc_connection_fail(c, PC_REASON_NO_ANSWER, pc_error_message());
	else
		pc_channel_attach(&c->channels[PC_SERVER], c->loop, fd, on_ready, c);
	pc_connection_run(c);
}

void pc_connection_dial(struct pc_connection *c)
{
	const struct pc_name *name = c->steered.is_proxy ? &c->steered.name : &c->host.name;

	if (c->dial || c->channels[PC_SERVER].fd >= 0 || c->failure.reason)
		return;
	c->dial =
		pc_dial_new(c->loop, &c->steered.peer,
			    c->steered.is_proxy || c->host.is_here ? name : &(struct pc_name){ 0 },
			    on_dialled, c);
}

void pc_connection_fail(struct pc_connection *c, enum pc_reason reason, const char *cause)
{
	struct pc_channel *server = &c->channels[PC_SERVER];

	if (!c->failure.reason)
		c->failure = (struct pc_server_failure){ reason, pc_strdup(cause) };
	pc_dial_free(pc_take(c->dial));
	evbuffer_drain(server->in, SIZE_MAX);
	evbuffer_drain(server->unread, SIZE_MAX);
	server->at_end = server->is_cut = server->cannot_send = true;
}

int pc_connection_judge(struct pc_connection *c, const struct pc_named_host *asked)
{
	struct pc_named_host host = *asked;

	if (!pc_connection_is_for_proxy(c))
		host.port = c->tunnel.port ?: c->steered.peer.port;
	return pc_named_host_judge(&c->host, &c->steered, c->tunnel.port ? &c->tunnel : NULL,
				   &host);
}

bool pc_connection_leads_to_host(const struct pc_connection *c)
{
	const struct pc_judged_host *host = &c->host;

	if (pc_host_is_inspected(&host->rules))
		return host->is_here || !c->steered.is_proxy;
	if (host->verdict.is_inspected)
		return false;
	return c->steered.is_proxy ? !c->tunnel_is_inspected : host->is_here && host->name.len;
}

static struct pc_request_report report_on(const struct pc_connection *c, enum pc_reason reason,
					  const char *cause)
{
	bool is_known = c->host.is_known;
	struct pc_request_report report = {
		is_known ? &c->host.name : &c->steered.name,
		is_known ? c->host.asked.port : c->steered.peer.port,
		is_known ? c->host.verdict :
			   (struct pc_gateway_verdict){ c->steered.rule, c->steered.generation },
		.texts[PC_REQUEST_CAUSE] = cause,
	};

	report.verdict.reason = reason;
	return report;
}

/* Clients that pin do this, but so do pools with a connection to spare. So it is no denial. */
void pc_connection_report_leaving(struct pc_connection *c)
{
	struct pc_request_report report =
		report_on(c, PC_REASON_CLIENT_HANDSHAKE, "it has left without a request");

	report.verdict.verdict = PC_VERDICT_ALLOW;
	if (!c->has_used_tls && *trusting_place(c) != c->steered.task.process.pid)
		pc_kernel_report(&c->steered, &report);
	c->has_used_tls = true;
}

bool pc_connection_report(struct pc_connection *c, enum pc_reason reason, const char *cause)
{
	struct pc_request_report report = report_on(c, reason, cause);
	bool passes = report.verdict.audit &&
		      (reason == PC_REASON_WRONG_HOST || reason == PC_REASON_NOT_WEB);

	report.verdict.verdict = passes ? PC_VERDICT_AUDIT : PC_VERDICT_DENY;
	pc_kernel_report(&c->steered, &report);
	return passes;
}
