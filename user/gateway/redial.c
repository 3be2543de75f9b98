// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Few servers keep an idle connection for as long as a person takes to decide. So for a held
 * request the server's side is made anew: the connection, a proxy's tunnel, and TLS with the same
 * protocol.
 */
#include <string.h>

#include "gateway/connection.h"
#include "gateway/tls.h"

void pc_connection_drop_server(struct pc_connection *c)
{
	pc_dial_free(pc_take(c->dial));
	pc_channel_clear(&c->channels[PC_SERVER]);
	pc_channel_init(&c->channels[PC_SERVER]);
	c->told_end[PC_SERVER] = false;
	c->redial = PC_REDIAL_DUE;
}

/* Returns whether the proxy has answered. */
static bool await_tunnel(struct pc_connection *c)
{
	struct pc_channel *proxy = &c->channels[PC_SERVER];
	struct evbuffer_ptr end = evbuffer_search(proxy->in, "\r\n\r\n", 4, NULL);
	char start[sizeof("HTTP/1.1 2")] = "";

	if (end.pos < 0 && !proxy->at_end && evbuffer_get_length(proxy->in) <= PC_HEAD_MAX)
		return false;
	evbuffer_copyout(proxy->in, start, sizeof(start) - 1);
	if (end.pos < 0 || strcmp(start + strlen("HTTP/1.1"), " 2") != 0)
		pc_connection_fail(c, PC_REASON_NO_ANSWER, "the proxy gives no second tunnel");
	else
		evbuffer_drain(proxy->in, end.pos + 4);
	return true;
}

static bool secure_again(struct pc_connection *c)
{
	unsigned int protocol = pc_tls_protocol(c->channels[PC_CLIENT].ssl);

	if (!pc_handshake_with_server(c, protocol))
		return false;
	if (!c->failure.reason && protocol == PC_ALPN_HTTP2 &&
	    pc_tls_protocol(c->channels[PC_SERVER].ssl) != protocol)
		pc_connection_fail(c, PC_REASON_NO_ANSWER, "it speaks HTTP/2 no more");
	return true;
}

bool pc_connection_redial(struct pc_connection *c)
{
	if (c->redial == PC_REDIAL_DUE) {
		c->dial_seconds = 0;
		pc_connection_dial(c);
		if (c->tunnel_request)
			pc_channel_send_text(&c->channels[PC_SERVER], c->tunnel_request);
		c->redial = c->tunnel_request ? PC_REDIAL_TUNNEL : PC_REDIAL_TLS;
	}
	if (c->redial == PC_REDIAL_TUNNEL && (c->failure.reason || await_tunnel(c)))
		c->redial = PC_REDIAL_TLS;
	if (c->redial == PC_REDIAL_TLS &&
	    (c->failure.reason || !c->secured.port || secure_again(c)))
		c->redial = PC_REDIAL_NONE;
	return !c->redial;
}
