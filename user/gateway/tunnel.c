// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The two phases that read nothing: passing bytes on, and closing. */
#include "gateway/connection.h"

static bool ends_at_taint(const struct pc_websocket *w, const struct pc_judged_host *host)
{
	bool asks = host->rules.asks_when_tainted;

	return w->began_tainted ? asks && !w->is_approved : asks || w->has_revocable_credential;
}

/* A reload may have the host inspected now, or take away the rule for a WebSocket. */
static enum pc_reason judge_again(struct pc_connection *c)
{
	uint16_t generation = c->host.verdict.generation;
	struct pc_request_verdict verdict;

	if (!c->host.is_known)
		return PC_REASON_NONE;
	if (pc_connection_judge(c, &c->host.asked))
		return PC_REASON_GATEWAY_DOWN;
	if (c->websocket.target && c->host.verdict.taint >= PC_TAINT_NARROW &&
	    !c->host.verdict.audit && ends_at_taint(&c->websocket, &c->host))
		return PC_REASON_TAINTED;
	if (c->host.verdict.generation == generation || c->host.verdict.audit)
		return PC_REASON_NONE;
	if (!c->websocket.target)
		return pc_judged_host_is_inspected(&c->host) ? PC_REASON_NOT_STEERED :
							       PC_REASON_NONE;
	verdict = pc_request_judge(&c->host.rules, PC_METHOD_WEBSOCKET, c->websocket.target);
	return verdict.allowed && (!verdict.asks || c->websocket.is_approved) ? PC_REASON_NONE :
										PC_REASON_UPGRADE;
}

static void send_to_client(const char *bytes, size_t len, void *context)
{
	struct pc_connection *c = context;

	pc_channel_send(&c->channels[PC_CLIENT], bytes, len);
}

static size_t pass_on(struct pc_connection *c, enum pc_side side, const char *bytes, size_t len)
{
	enum pc_reason refusal =
		side == PC_CLIENT || c->websocket.target ? judge_again(c) : PC_REASON_NONE;

	if (refusal) {
		pc_connection_report(c, refusal,
				     refusal == PC_REASON_TAINTED ?
					     "a WebSocket was opened before that" :
					     "the policy has changed since it was opened");
		pc_channel_reset(&c->channels[PC_CLIENT]);
		c->is_over = true;
		return 0;
	}
	if (side == PC_SERVER && pc_scrubber_is_on(&c->websocket.scrubber))
		pc_scrubber_feed(&c->websocket.scrubber, bytes, len, send_to_client, c);
	else
		pc_channel_send(&c->channels[!side], bytes, len);
	return len;
}

static void pass_end_on(struct pc_connection *c, enum pc_side side)
{
	if (side == PC_SERVER)
		pc_scrubber_finish(&c->websocket.scrubber, send_to_client, c);
	pc_channel_finish(&c->channels[!side], !c->channels[side].is_cut);
}

static bool advance_tunnel(struct pc_connection *c)
{
	struct pc_channel *client = &c->channels[PC_CLIENT], *server = &c->channels[PC_SERVER];

	pc_connection_allow_quiet(c, PC_QUIET_TIME);
	pc_connection_dial(c);
	if (c->failure.reason) {
		pc_channel_reset(client);
		c->is_over = true;
	}
	if (client->cannot_send ||
	    (c->told_end[PC_SERVER] && (c->told_end[PC_CLIENT] || server->is_cut)))
		pc_connection_enter(c, &pc_closing);
	return false;
}

const struct pc_phase pc_tunnel = { pass_on, pass_end_on, advance_tunnel };

static size_t discard(struct pc_connection *c, enum pc_side side, const char *bytes, size_t len)
{
	return len;
}

/* To close with the client's bytes unread would reset it, and take its answer away. */
static bool advance_closing(struct pc_connection *c)
{
	struct pc_channel *client = &c->channels[PC_CLIENT], *server = &c->channels[PC_SERVER];
	bool is_sent;

	if (client->ssl && !SSL_is_init_finished(client->ssl))
		evbuffer_drain(client->in, SIZE_MAX);
	if (server->fd < 0 || (server->ssl && !SSL_is_init_finished(server->ssl)))
		pc_connection_fail(c, PC_REASON_NO_ANSWER, "");
	pc_channel_finish(client, true);
	pc_channel_finish(server, true);
	pc_channel_flush(client);
	pc_channel_flush(server);
	is_sent = !pc_channel_backlog(client) && !pc_channel_backlog(server);
	pc_connection_allow_quiet(c, is_sent ? PC_CLOSING_TIME : PC_IDLE_TIME);
	server->at_end |= is_sent;
	c->is_over = is_sent && (client->at_end || client->cannot_send);
	return false;
}

const struct pc_phase pc_closing = { discard, .advance = advance_closing };
