// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Finding out what a client speaks, and for TLS, which host it wants. This is the parser that the
 * kernel has just run on the same bytes, so the two cannot disagree.
 */
#include <string.h>

#include "gateway/connection.h"
#include "parse/client.h"

#define HTTP2_PREFACE "PRI * HTTP/2.0"

struct opening {
	struct pc_stream stream;
	size_t seen;
};

static void refuse(struct pc_connection *c, enum pc_reason reason, const char *cause)
{
	if (pc_connection_report(c, reason, cause)) {
		pc_connection_enter(c, &pc_tunnel);
		return;
	}
	pc_channel_reset(&c->channels[PC_CLIENT]);
	c->is_over = true;
}

/* Returns whether c->host is set. With no name, the host is what the client has connected to. */
static bool judge(struct pc_connection *c, const char *name)
{
	__free char *peer = pc_host_port(pc_addr_format(&c->steered.peer.addr).text, 1);
	struct pc_named_host asked = c->tunnel;

	if (!name && !c->tunnel.port)
		name = peer;
	if (name && !pc_named_host_parse(name, strlen(name), &asked))
		refuse(c, PC_REASON_BAD_REQUEST, "the server name is no host's");
	else if (pc_connection_judge(c, &asked))
		refuse(c, PC_REASON_GATEWAY_DOWN, pc_error_message());
	else
		return true;
	return false;
}

static void on_hello(struct pc_connection *c, const char *name)
{
	if (!judge(c, name))
		return;
	if (!pc_connection_leads_to_host(c))
		refuse(c, PC_REASON_WRONG_HOST, NULL);
	else
		pc_connection_enter(c, pc_host_is_inspected(&c->host.rules) ? &pc_handshake :
									      &pc_tunnel);
}

static void on_other(struct pc_connection *c, const char *bytes, size_t len)
{
	if (len >= strlen(HTTP2_PREFACE) && !memcmp(bytes, HTTP2_PREFACE, strlen(HTTP2_PREFACE)))
		pc_connection_enter(c, &pc_http2);
	else if (!judge(c, NULL))
		return;
	else if (c->tunnel.port && !c->tunnel_is_inspected)
		pc_connection_enter(c, &pc_tunnel);
	else
		refuse(c, PC_REASON_NOT_WEB, NULL);
}

static enum pc_stream_result scan(struct opening *o, const char *bytes, size_t len)
{
	enum pc_stream_result result = PC_STREAM_MORE;

	while (result == PC_STREAM_MORE &&
	       (o->seen += pc_client_skip(&o->stream, len - o->seen)) < len)
		result = pc_client_feed(&o->stream, bytes[o->seen++]);
	return result;
}

static void look_at_client(struct pc_connection *c)
{
	struct evbuffer *in = c->channels[PC_CLIENT].in;
	const char *bytes = pc_must(evbuffer_pullup(in, -1));
	size_t len = evbuffer_get_length(in);
	struct opening *o = c->state;
	enum pc_stream_result result = scan(o, bytes, len);

	if (result == PC_STREAM_MORE && len <= PC_HEAD_MAX)
		return;
	if (result == PC_STREAM_OTHER)
		on_other(c, bytes, len);
	else if (o->stream.kind != PC_STREAM_TLS && *bytes != PC_TLS_HANDSHAKE)
		pc_connection_enter(c, &pc_http1);
	else if (result == PC_STREAM_NAME || result == PC_STREAM_NO_NAME)
		on_hello(c, result == PC_STREAM_NAME ? o->stream.name.text : NULL);
	else
		refuse(c, PC_REASON_BAD_REQUEST, NULL);
}

/* Behind a proxy, the server may speak first. */
static size_t receive(struct pc_connection *c, enum pc_side side, const char *bytes, size_t len)
{
	if (side == PC_CLIENT) {
		look_at_client(c);
		return 0;
	}
	if (c->tunnel_is_inspected) {
		refuse(c, PC_REASON_NOT_WEB, NULL);
		return 0;
	}
	pc_connection_allow_quiet(c, PC_QUIET_TIME);
	pc_channel_send(&c->channels[PC_CLIENT], bytes, len);
	return len;
}

static bool advance(struct pc_connection *c)
{
	if (c->channels[PC_CLIENT].at_end || pc_channel_has_ended(&c->channels[PC_SERVER]))
		pc_connection_enter(c, &pc_closing);
	return false;
}

static void on_timeout(struct pc_connection *c)
{
	if (evbuffer_get_length(c->channels[PC_CLIENT].in))
		pc_connection_report(c, PC_REASON_GATEWAY_LIMIT, "the client is too slow to begin");
	c->is_over = true;
}

const struct pc_phase pc_opening = { receive, .advance = advance, .on_timeout = on_timeout,
				     .state_size = sizeof(struct opening), .keeps_input = true };
