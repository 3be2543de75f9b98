// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The two handshakes of TLS. The client's pauses after its hello, until the server has chosen among
 * the client's protocols. If there is no server to be had, the client's is finished all the same,
 * so that its request can be told why.
 */
#include "gateway/authority.h"
#include "gateway/connection.h"
#include "gateway/tls.h"

struct handshake {
	struct pc_tls_choice choice;
	bool has_hello;
};

static void give_up(struct pc_connection *c, enum pc_reason reason, const char *cause)
{
	pc_connection_report(c, reason, cause);
	pc_connection_enter(c, &pc_closing);
}

static void lose_client(struct pc_connection *c, int error)
{
	if (error == -EPIPE)
		pc_connection_report_leaving(c);
	else
		pc_connection_report(c, PC_REASON_CLIENT_HANDSHAKE, pc_error_message());
	pc_connection_enter(c, &pc_closing);
}

static int begin(struct pc_connection *c, struct handshake *h)
{
	struct pc_channel *client = &c->channels[PC_CLIENT];

	c->secured = c->host.asked;
	pc_channel_start_tls(client, pc_tls_towards_client(&h->choice));
	return pc_authority_serve(client->ssl, c->secured.name.text);
}

bool pc_handshake_with_server(struct pc_connection *c, unsigned int offered)
{
	struct pc_channel *server = &c->channels[PC_SERVER];
	long verified;
	int result;

	pc_connection_dial(c);
	if (c->failure.reason)
		return true;
	if (!server->ssl)
		pc_channel_start_tls(server, pc_tls_towards_server(c->secured.name.text,
								   c->secured.port, offered));
	result = pc_channel_handshake(server);
	verified = SSL_get_verify_result(server->ssl);
	if (result < 0 && verified != X509_V_OK)
		pc_connection_fail(c, PC_REASON_SERVER_CERTIFICATE,
				   X509_verify_cert_error_string(verified));
	else if (result < 0)
		pc_connection_fail(c, PC_REASON_NO_ANSWER, pc_error_message());
	return result;
}

/* A client that offers no HTTP/2 need not wait for the server's choice. */
static void choose(struct pc_connection *c, struct pc_tls_choice *choice, bool is_settled)
{
	if (choice->is_made || (!is_settled && (choice->offered & PC_ALPN_HTTP2)))
		return;
	choice->is_made = true;
	if (is_settled && !c->failure.reason)
		choice->chosen = pc_tls_protocol(c->channels[PC_SERVER].ssl);
	else
		choice->chosen = choice->offered & PC_ALPN_HTTP1 ?: choice->offered;
}

static bool advance(struct pc_connection *c)
{
	struct pc_channel *client = &c->channels[PC_CLIENT];
	struct handshake *h = c->state;
	bool is_settled;
	int result = 0;

	if (!h->has_hello) {
		result = begin(c, h) ?: pc_channel_handshake(client);
		h->has_hello = true;
	}
	if (result < 0) {
		give_up(c, PC_REASON_BAD_REQUEST, pc_error_message());
		return false;
	}
	is_settled = pc_handshake_with_server(c, h->choice.offered);
	pc_channel_flush(&c->channels[PC_SERVER]); /* so that the server works while we do */
	choose(c, &h->choice, is_settled);
	result = h->choice.is_made ? pc_channel_handshake(client) : 0;
	if (result < 0)
		lose_client(c, result);
	else if (result && is_settled)
		pc_connection_enter(c, pc_tls_protocol(client->ssl) == PC_ALPN_HTTP2 ? &pc_http2 :
										       &pc_http1);
	return false;
}

static size_t receive(struct pc_connection *c, enum pc_side side, const char *bytes, size_t len)
{
	return 0;
}

static void on_timeout(struct pc_connection *c)
{
	const SSL *server = c->channels[PC_SERVER].ssl;

	if (!c->failure.reason && !SSL_is_init_finished(server))
		pc_connection_fail(c, PC_REASON_NO_ANSWER, "its handshake takes too long");
	else
		give_up(c, PC_REASON_GATEWAY_LIMIT, "the client's handshake takes too long");
}

const struct pc_phase pc_handshake = { receive, .advance = advance, .on_timeout = on_timeout,
				       .state_size = sizeof(struct handshake),
				       .keeps_input = true };
