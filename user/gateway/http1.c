// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * HTTP/1, one exchange at a time. llhttp reads both directions, and each message is written anew
 * from what it found, so the server cannot see other borders between requests than we did.
 */
#include <llhttp.h>
#include <string.h>

#include "gateway/exchange.h"

enum progress {
	AWAITED,
	IN_HEAD,
	IN_BODY,
	DONE,
};

struct direction {
	struct pc_connection *connection;
	enum pc_side from;
	llhttp_t parser;
	struct pc_head head; /* and then the trailers */
	enum progress progress;
	bool is_chunked;
	bool is_dropped; /* its body goes nowhere */
	const char *problem;
	enum pc_reason reason;
};

struct http1 {
	struct direction directions[PC_SIDES];
	struct pc_exchange exchange;
	unsigned int answers, interim;
	bool is_last;
	const struct pc_phase *after; /* what the answer has switched to */
};

static struct http1 *state_of(const struct direction *d)
{
	return d->connection->state;
}

static struct pc_channel *output_of(const struct direction *d)
{
	return &d->connection->channels[!d->from];
}

static int fail(struct direction *d, enum pc_reason reason, const char *problem)
{
	d->reason = reason;
	d->problem = problem;
	return -1;
}

static int check_room(struct direction *d, bool fits)
{
	return fits ? 0 : fail(d, PC_REASON_GATEWAY_LIMIT, "its head is too large");
}

static int on_text(llhttp_t *parser, const char *at, size_t len)
{
	struct direction *d = parser->data;

	return check_room(d, pc_head_append(&d->head, at, len));
}

/* llhttp takes any byte here. */
static int on_reason(llhttp_t *parser, const char *at, size_t len)
{
	if (memchr(at, 0, len))
		return fail(parser->data, PC_REASON_NO_ANSWER, "its status line has a NUL");
	return on_text(parser, at, len);
}

static int on_text_end(llhttp_t *parser)
{
	struct direction *d = parser->data;

	return check_room(d, pc_head_end_string(&d->head));
}

static int on_begin(llhttp_t *parser)
{
	struct direction *d = parser->data;
	const char *first = d->from == PC_CLIENT ? ":path" : ":reason";

	d->progress = IN_HEAD;
	if (d->from == PC_CLIENT)
		pc_connection_allow(d->connection, PC_OPENING_TIME);
	pc_head_reset(&d->head);
	return on_text(parser, first, strlen(first)) ?: on_text_end(parser);
}

/* llhttp tells of no end where an answer has no reason phrase. */
static int on_name(llhttp_t *parser, const char *at, size_t len)
{
	struct direction *d = parser->data;

	if (d->progress == IN_HEAD && d->head.strings == 1)
		PC_TRY(on_text_end(parser));
	return on_text(parser, at, len);
}

static void send_fields(struct pc_channel *to, const struct pc_head *head, bool drops_upgrade)
{
	pc_head_each(field, head) {
		bool is_for_upgrade = !strcasecmp(field.name, "upgrade") ||
				      !strcasecmp(field.name, "http2-settings") ||
				      !strcasecmp(field.name, "connection");

		if (*field.name == ':' || (drops_upgrade && is_for_upgrade))
			continue;
		pc_channel_send_text(to, field.name);
		pc_channel_send_text(to, ": ");
		pc_channel_send_text(to, field.value);
		pc_channel_send_text(to, "\r\n");
	}
	pc_channel_send_text(to, "\r\n");
}

/* Where the rest of a message would have to be read for nothing, the connection ends instead. */
static void send_refusal(struct pc_connection *c, bool is_last)
{
	struct pc_channel *client = &c->channels[PC_CLIENT];
	struct http1 *h = c->state;
	struct pc_refusal *refusal = &h->exchange.refusal;
	const char *status = pc_head_get(&refusal->head, ":status");
	__free char *line = pc_format("HTTP/1.1 %s %s\r\n", status,
				      *status == '5'	     ? "Bad Gateway" :
				      !strcmp(status, "404") ? "Not Found" :
							       "Forbidden");

	if (is_last) {
		pc_head_add(&refusal->head, "connection", "close");
		pc_connection_enter(c, &pc_closing);
	}
	pc_channel_send_text(client, line);
	send_fields(client, &refusal->head, false);
	pc_channel_send_text(client, refusal->text);
	h->directions[PC_SERVER].progress = DONE;
}

static bool ends_by_closing(const struct direction *answer)
{
	return answer->progress == IN_BODY && llhttp_message_needs_eof(&answer->parser);
}

/* Once an answer has begun, only an unclean end can tell the client that it is not whole. */
static void cut_client(struct pc_connection *c)
{
	struct pc_channel *client = &c->channels[PC_CLIENT];
	const struct http1 *h = c->state;

	if (!client->ssl && ends_by_closing(&h->directions[PC_SERVER]))
		pc_channel_reset(client);
	else
		pc_channel_finish(client, false);
}

/* For a request that has been refused after a part of it may have gone on. */
static void break_off(struct pc_connection *c, bool has_answer)
{
	evbuffer_drain(c->channels[PC_SERVER].staged, SIZE_MAX);
	pc_channel_finish(&c->channels[PC_SERVER], false);
	pc_connection_enter(c, &pc_closing);
	if (has_answer)
		cut_client(c);
	else
		send_refusal(c, true);
}

static int finish_head(struct direction *d, const char *name, const char *value)
{
	const char *coding = pc_head_get(&d->head, "transfer-encoding");

	if (d->head.strings == 1)
		PC_TRY(on_text_end(&d->parser));
	PC_TRY(check_room(d, pc_head_add(&d->head, name, value)));
	if (d->parser.http_major != 1 || d->parser.http_minor > 1)
		return fail(d, PC_REASON_BAD_REQUEST, "it is neither HTTP/1.0 nor HTTP/1.1");
	if (coding && (strcasecmp(coding, "chunked") != 0 || !d->parser.http_minor ||
		       pc_head_count(&d->head, "transfer-encoding") > 1))
		return fail(d, PC_REASON_BAD_REQUEST,
			    "its Transfer-Encoding is not plainly chunked");
	d->is_chunked = coding;
	d->progress = IN_BODY;
	d->parser.upgrade = false; /* the answer decides on that */
	return 0;
}

static const char *version_of(const struct direction *d)
{
	return d->parser.http_minor ? "1.1" : "1.0";
}

/* For a second tunnel; see redial.c. */
static void keep_tunnel_request(struct direction *d, const struct pc_exchange *x)
{
	size_t len;
	FILE *out;

	free(d->connection->tunnel_request);
	out = pc_must(open_memstream(&d->connection->tunnel_request, &len));
	fprintf(out, "CONNECT %s HTTP/%s\r\n", x->target, x->version);
	pc_head_each(field, &d->head)
		if (*field.name != ':')
			fprintf(out, "%s: %s\r\n", field.name, field.value);
	fputs("\r\n", out);
	fclose(out);
}

/* Any other upgrade is left out, as by a server that does not know it. h2c could not be read. */
static void forward_request(struct direction *d, const struct pc_exchange *x)
{
	struct pc_channel *server = output_of(d);
	const char *const line[] = { x->method, " ", x->target, " HTTP/", x->version, "\r\n" };

	if (pc_connection_is_for_proxy(d->connection) && !strcmp(x->method, "CONNECT"))
		keep_tunnel_request(d, x);
	pc_connection_dial(d->connection);
	for (size_t i = 0; i < PC_COUNT(line); i++)
		pc_channel_send_text(server, line[i]);
	send_fields(server, &d->head, !x->is_websocket && pc_head_get(&d->head, "upgrade"));
}

static bool upgrades_to_websocket(const struct direction *d)
{
	return (d->parser.flags & F_CONNECTION_UPGRADE) &&
	       pc_head_count(&d->head, "upgrade") == 1 &&
	       !strcasecmp(pc_head_get(&d->head, "upgrade"), "websocket");
}

/* Returns whether the request's body may be read. */
static bool follow_outcome(struct direction *d, enum pc_outcome outcome)
{
	struct http1 *h = state_of(d);

	d->is_dropped = outcome == PC_REFUSED;
	if (outcome == PC_REFUSED)
		send_refusal(d->connection, h->exchange.has_body || h->is_last);
	else if (outcome == PC_PASSES)
		forward_request(d, &h->exchange);
	pc_head_reset(&d->head);
	return outcome != PC_HELD;
}

static int on_request(struct direction *d)
{
	struct http1 *h = state_of(d);
	struct pc_exchange *x = &h->exchange;

	PC_TRY(finish_head(d, ":method", llhttp_method_name(d->parser.method)));
	x->version = version_of(d);
	x->has_body = d->is_chunked || d->parser.content_length;
	x->request_is_whole = !x->has_body;
	x->is_websocket = d->parser.method == HTTP_GET && !x->has_body && upgrades_to_websocket(d);
	h->is_last = !llhttp_should_keep_alive(&d->parser);
	pc_connection_allow_quiet(d->connection, PC_QUIET_TIME);
	return follow_outcome(d, pc_exchange_begin(x, d->connection, &d->head)) || !x->has_body ?
		       0 :
		       HPE_PAUSED;
}

static void forward_answer(struct direction *d, const char *status)
{
	const char *const line[] = { "HTTP/", version_of(d), " ",
				     status,  " ",	     pc_head_get(&d->head, ":reason"),
				     "\r\n" };

	for (size_t i = 0; i < PC_COUNT(line); i++)
		pc_channel_send_text(output_of(d), line[i]);
	send_fields(output_of(d), &d->head, false);
	pc_head_reset(&d->head);
}

static bool is_interim(const struct direction *d)
{
	return d->parser.status_code < 200 && d->parser.status_code != 101;
}

/* Packed anew, a body has no length that is known beforehand. */
static void frame_anew(struct direction *d)
{
	struct http1 *h = state_of(d);

	d->is_chunked = d->parser.http_minor && h->directions[PC_CLIENT].parser.http_minor &&
			pc_head_add(&d->head, "transfer-encoding", "chunked");
	h->is_last |= !d->is_chunked;
	if (!d->is_chunked)
		pc_head_replace(&d->head, "connection", "close");
}

/* Returns 1 if it has no body, whatever its fields say. */
static int on_answer(struct direction *d)
{
	struct http1 *h = state_of(d);
	struct pc_exchange *x = &h->exchange;
	unsigned int status = d->parser.status_code;
	bool is_tunnel = status / 100 == 2 && !strcmp(x->method, "CONNECT");
	bool has_body = !is_tunnel && status >= 200 && status != 204 && status != 304 &&
			strcmp(x->method, "HEAD") != 0;
	char text[16];

	snprintf(text, sizeof(text), "%03u", status);
	PC_TRY(finish_head(d, ":status", text));
	if (status < 100 || (status == 101 && !(x->is_websocket && upgrades_to_websocket(d))) ||
	    (is_interim(d) && ++h->interim > PC_INTERIM_MAX))
		return fail(d, PC_REASON_NO_ANSWER, "it was not asked for such an answer");
	if (is_interim(d)) {
		pc_credentials_take_out(&x->credentials, &d->head);
	} else if (!pc_exchange_answer(x, &d->head, has_body)) {
		d->is_dropped = true;
		send_refusal(d->connection, true);
		return HPE_PAUSED;
	}
	if (x->credentials.scrubber.recoder && !d->is_chunked)
		frame_anew(d);
	forward_answer(d, text);
	if (status == 101)
		h->after = &pc_tunnel;
	else if (is_tunnel)
		h->after = pc_connection_is_for_proxy(d->connection) ? &pc_opening : &pc_tunnel;
	d->is_chunked &= has_body;
	return !has_body;
}

static int on_head_end(llhttp_t *parser)
{
	struct direction *d = parser->data;

	return d->from == PC_CLIENT ? on_request(d) : on_answer(d);
}

static void send_body(const char *at, size_t len, void *direction)
{
	const struct direction *d = direction;
	char size[32];

	if (d->is_chunked)
		pc_channel_send(output_of(d), size, snprintf(size, sizeof(size), "%zx\r\n", len));
	pc_channel_send(output_of(d), at, len);
	if (d->is_chunked)
		pc_channel_send_text(output_of(d), "\r\n");
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	struct direction *d = parser->data;
	struct pc_exchange *x = &state_of(d)->exchange;
	bool has_answer = x->status;

	if (d->is_dropped || !len)
		return 0;
	if (d->from == PC_CLIENT && !pc_exchange_sends(x, at, len)) {
		break_off(d->connection, has_answer);
		return -1;
	}
	x->received += d->from == PC_SERVER ? len : 0;
	if (d->from == PC_CLIENT || !pc_scrubber_is_on(&x->credentials.scrubber))
		send_body(at, len, d);
	else if (!pc_scrubber_feed(&x->credentials.scrubber, at, len, send_body, d))
		return fail(d, PC_REASON_NO_ANSWER, PC_BAD_CODING);
	return 0;
}

static int on_message_end(llhttp_t *parser)
{
	struct direction *d = parser->data;
	struct http1 *h = state_of(d);
	struct pc_credential_use *credentials = &h->exchange.credentials;
	bool has_answer = h->exchange.status;

	if (d->from == PC_CLIENT && d->head.len && !d->is_dropped &&
	    !pc_exchange_sends_trailers(&h->exchange, &d->head)) {
		break_off(d->connection, has_answer);
		return -1;
	}
	if (d->from == PC_SERVER && !pc_scrubber_finish(&credentials->scrubber, send_body, d))
		return fail(d, PC_REASON_NO_ANSWER, PC_BAD_CODING);
	if (d->from == PC_SERVER)
		pc_credentials_take_out(credentials, &d->head);
	if (d->is_chunked && !d->is_dropped) {
		pc_channel_send_text(output_of(d), "0\r\n");
		send_fields(output_of(d), &d->head, false);
	}
	d->progress = DONE;
	if (d->from == PC_CLIENT)
		h->exchange.request_is_whole = true;
	else if (is_interim(d))
		d->progress = AWAITED;
	else
		h->is_last |= !llhttp_should_keep_alive(parser);
	return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
	.on_message_begin = on_begin,
	.on_url = on_text,
	.on_url_complete = on_text_end,
	.on_status = on_reason,
	.on_header_field = on_name,
	.on_header_field_complete = on_text_end,
	.on_header_value = on_text,
	.on_header_value_complete = on_text_end,
	.on_headers_complete = on_head_end,
	.on_body = on_body,
	.on_message_complete = on_message_end,
};

static void await_message(struct pc_connection *c, enum pc_side from)
{
	struct direction *d = &((struct http1 *)c->state)->directions[from];

	*d = (struct direction){ c, from, .head = d->head };
	llhttp_init(&d->parser, from == PC_CLIENT ? HTTP_REQUEST : HTTP_RESPONSE, &callbacks);
	d->parser.data = d;
}

static void lose_server(struct pc_connection *c, const char *cause)
{
	struct http1 *h = c->state;
	enum progress progress = h->directions[PC_SERVER].progress;

	pc_connection_enter(c, &pc_closing);
	if (!h->exchange.connection || progress == DONE)
		return;
	pc_exchange_fail(&h->exchange, cause);
	/* A client tries again if a connection that it has used before ends with no answer. */
	if (h->exchange.status || (h->answers && progress == AWAITED))
		cut_client(c);
	else
		send_refusal(c, true);
}

static void reject_request(struct pc_connection *c, enum pc_reason reason, const char *cause)
{
	struct http1 *h = c->state;
	bool has_answer = h->exchange.status;

	pc_exchange_reject(&h->exchange, c, &h->directions[PC_CLIENT].head, reason, cause);
	break_off(c, has_answer);
}

static void end_exchange(struct pc_connection *c)
{
	struct http1 *h = c->state;

	if (h->after == &pc_opening) {
		c->tunnel = h->exchange.host;
		c->tunnel_is_inspected = pc_judged_host_is_inspected(&c->host);
		c->host.is_known = false;
	} else if (!c->tunnel.port) {
		free(pc_take(c->tunnel_request));
	}
	if (h->after && h->exchange.is_websocket)
		pc_exchange_become_websocket(&h->exchange);
	if (h->after || h->is_last)
		pc_connection_enter(c, h->after ?: &pc_closing);
	h->answers += !h->directions[PC_CLIENT].is_dropped;
	h->interim = 0;
	pc_exchange_end(&h->exchange);
	await_message(c, PC_CLIENT);
	await_message(c, PC_SERVER);
	pc_connection_allow(c, PC_IDLE_TIME);
}

static void end_exchange_if_done(struct pc_connection *c)
{
	const struct http1 *h = c->state;

	if (!c->next_phase && h->directions[PC_CLIENT].progress == DONE &&
	    h->directions[PC_SERVER].progress == DONE)
		end_exchange(c);
}

static size_t receive(struct pc_connection *c, enum pc_side side, const char *bytes, size_t len)
{
	struct http1 *h = c->state;
	struct direction *d = &h->directions[side];
	enum llhttp_errno error;

	if (pc_exchange_is_held(&h->exchange)) {
		if (side == PC_SERVER)
			pc_connection_drop_server(c);
		return 0;
	}
	if (side == PC_SERVER && (!h->exchange.connection || d->progress == DONE)) {
		lose_server(c, "it speaks unasked");
		return len;
	}
	if (d->progress == DONE || (side == PC_CLIENT && d->progress == AWAITED &&
				    pc_channel_backlog(&c->channels[PC_CLIENT]) > PC_BACKLOG_MAX))
		return 0;
	if (!d->connection)
		await_message(c, side);
	error = llhttp_execute(&d->parser, bytes, len);
	if (error == HPE_PAUSED) {
		len = llhttp_get_error_pos(&d->parser) - bytes;
		if (d->progress == AWAITED)
			await_message(c, side);
		end_exchange_if_done(c);
	} else if (error && side == PC_CLIENT && !c->next_phase) {
		reject_request(c, d->reason ?: PC_REASON_BAD_REQUEST,
			       d->problem ?: llhttp_get_error_reason(&d->parser));
	} else if (error && !c->next_phase) {
		lose_server(c, d->problem ?: llhttp_get_error_reason(&d->parser));
	}
	return len;
}

/* A client that has sent its last request may still wait for the answer, as the server is told. */
static void on_end(struct pc_connection *c, enum pc_side side)
{
	struct http1 *h = c->state;
	struct direction *d = &h->directions[side];
	struct pc_channel *channel = &c->channels[side];

	if (side == PC_SERVER && pc_exchange_is_held(&h->exchange) && !c->failure.reason) {
		pc_connection_drop_server(c);
	} else if (side == PC_CLIENT && d->progress == DONE && !pc_exchange_is_held(&h->exchange)) {
		pc_channel_finish(&c->channels[PC_SERVER], !channel->is_cut);
		h->is_last = true;
	} else if (side == PC_CLIENT) {
		pc_connection_enter(c, &pc_closing);
	} else if (ends_by_closing(d) && (channel->ssl || !channel->is_cut)) {
		on_message_end(&d->parser);
		pc_channel_finish(&c->channels[PC_CLIENT], !channel->is_cut);
		pc_connection_enter(c, &pc_closing);
	} else if (!c->failure.reason) {
		lose_server(c, "it has closed the connection");
	}
}

/* Returns whether it has. A server's side that is gone is made anew only for what is approved. */
static bool resume(struct pc_connection *c)
{
	struct http1 *h = c->state;
	struct direction *d = &h->directions[PC_CLIENT];
	struct pc_exchange *x = &h->exchange;

	if (!pc_exchange_is_decided(x) ||
	    (x->hold.approval == PC_APPROVAL_GIVEN && !pc_connection_redial(c)))
		return false;
	h->is_last |= c->redial;
	h->answers = 0;
	pc_connection_allow_quiet(c, PC_QUIET_TIME);
	if (!follow_outcome(d, pc_exchange_resume(x, &d->head)))
		return false;
	if (d->progress != DONE)
		llhttp_resume(&d->parser);
	end_exchange_if_done(c);
	return true;
}

static bool advance(struct pc_connection *c)
{
	struct http1 *h = c->state;

	if (resume(c))
		return true;
	if (c->failure.reason && h->exchange.connection)
		lose_server(c, "");
	else if (c->channels[PC_CLIENT].cannot_send)
		c->is_over = true;
	else if (!h->directions[PC_CLIENT].progress && !h->answers && c->secured.port)
		pc_connection_allow(c, PC_IDLE_TIME);
	return false;
}

static void on_timeout(struct pc_connection *c)
{
	struct http1 *h = c->state;

	if (h->directions[PC_CLIENT].progress == IN_HEAD)
		reject_request(c, PC_REASON_GATEWAY_LIMIT, "its head takes too long");
	else
		lose_server(c, "nothing has passed for too long");
}

static void clear(struct pc_connection *c)
{
	struct http1 *h = c->state;

	pc_exchange_end(&h->exchange);
	pc_head_clear(&h->directions[PC_CLIENT].head);
	pc_head_clear(&h->directions[PC_SERVER].head);
}

const struct pc_phase pc_http1 = {
	receive, on_end, advance, on_timeout, clear, sizeof(struct http1)
};
