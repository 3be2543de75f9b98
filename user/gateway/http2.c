// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * HTTP/2, with an nghttp2 session for each side. Every stream of the client's has one to the
 * server. Data counts against its sender's window until the other side has taken it, so a slow
 * reader holds back its own stream, and the gateway holds no more than the windows.
 */
#include <nghttp2/nghttp2.h>
#include <string.h>

#include "base/text.h"
#include "gateway/exchange.h"

#define FIRST_STREAM_LIMIT 100 /* what clients assume until a server has said */

/* What one side sends on a stream. */
struct half {
	int32_t id;	     /* 0 until the stream is open on that side, and once it has closed */
	struct pc_head head; /* and then the trailers */
	struct evbuffer *body;
	bool has_head, has_trailers, has_ended;
	bool is_stopped; /* it has ended with a reset that names no error, as Node's may */
	bool is_too_large;
	bool is_dropped; /* it goes nowhere */
};

struct stream {
	LIST_ENTRY(stream) link;
	struct half halves[PC_SIDES];
	struct pc_exchange exchange;
	unsigned int interim;
	bool is_own_answer;
};

struct http2 {
	nghttp2_session *sessions[PC_SIDES];
	LIST_HEAD(, stream) streams;
	const struct stream *unfinished; /* the client is in the middle of its head */
	unsigned int count, stream_limit;
	size_t held[PC_SIDES]; /* of each side's data, in all streams */
	bool has_no_server, is_ending;
};

static enum pc_side side_of(const struct http2 *h, const nghttp2_session *session)
{
	return session == h->sessions[PC_SERVER];
}

static void check(int result)
{
	if (nghttp2_is_fatal(result))
		pc_must(NULL);
}

static void release(struct http2 *h, struct stream *s, enum pc_side from, size_t len)
{
	if (!len || (from == PC_SERVER && s->is_own_answer))
		return;
	h->held[from] -= len;
	check(nghttp2_session_consume_connection(h->sessions[from], len));
	if (s->halves[from].id)
		check(nghttp2_session_consume_stream(h->sessions[from], s->halves[from].id, len));
}

static void drop(struct http2 *h, struct stream *s, enum pc_side from)
{
	struct half *half = &s->halves[from];

	release(h, s, from, evbuffer_get_length(half->body));
	evbuffer_drain(half->body, SIZE_MAX);
	half->is_dropped = true;
}

static void free_stream(struct http2 *h, struct stream *s)
{
	pc_exchange_end(&s->exchange);
	for (enum pc_side side = 0; side < PC_SIDES; side++) {
		drop(h, s, side);
		evbuffer_free(s->halves[side].body);
		pc_head_clear(&s->halves[side].head);
	}
	LIST_REMOVE(s, link);
	h->count--;
	if (h->unfinished == s)
		h->unfinished = NULL;
	free(s);
}

static void reset(struct http2 *h, struct stream *s, enum pc_side side, uint32_t code)
{
	if (s->halves[side].id)
		check(nghttp2_submit_rst_stream(h->sessions[side], 0, s->halves[side].id, code));
}

/* @fields has room for PC_FIELDS_MAX. */
static size_t list_fields(const struct pc_head *head, nghttp2_nv *fields)
{
	size_t count = 0;

	pc_head_each(field, head)
		fields[count++] = (nghttp2_nv){ (uint8_t *)field.name, (uint8_t *)field.value,
						strlen(field.name), strlen(field.value) };
	return count;
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *bytes, size_t room,
			 uint32_t *flags, nghttp2_data_source *source, void *context)
{
	struct http2 *h = ((struct pc_connection *)context)->state;
	enum pc_side from = !side_of(h, session);
	struct stream *s = source->ptr;
	struct half *half = &s->halves[from];
	int len = evbuffer_remove(half->body, bytes, room);
	nghttp2_nv fields[PC_FIELDS_MAX];

	release(h, s, from, len);
	if (!half->has_ended || evbuffer_get_length(half->body))
		return len ?: NGHTTP2_ERR_DEFERRED;
	if (half->is_stopped && !len)
		reset(h, s, !from, NGHTTP2_NO_ERROR);
	if (half->is_stopped)
		return len ?: NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (half->has_trailers) {
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		check(nghttp2_submit_trailer(session, id, fields,
					     list_fields(&half->head, fields)));
	}
	return len;
}

static void send_answer(struct http2 *h, struct stream *s, const struct pc_head *head,
			bool has_body)
{
	nghttp2_nv fields[PC_FIELDS_MAX];

	s->halves[PC_SERVER].has_head = true;
	if (s->halves[PC_CLIENT].id)
		check(nghttp2_submit_response(
			h->sessions[PC_CLIENT], s->halves[PC_CLIENT].id, fields,
			list_fields(head, fields),
			has_body ? &(nghttp2_data_provider){ { .ptr = s }, read_body } : NULL));
}

static void send_refusal(struct http2 *h, struct stream *s)
{
	const struct pc_refusal *refusal = &s->exchange.refusal;
	struct half *answer = &s->halves[PC_SERVER];

	reset(h, s, PC_SERVER, NGHTTP2_CANCEL);
	drop(h, s, PC_CLIENT);
	drop(h, s, PC_SERVER);
	s->is_own_answer = answer->has_ended = true;
	answer->has_trailers = false;
	evbuffer_add(answer->body, refusal->text, strlen(refusal->text));
	send_answer(h, s, &refusal->head, *refusal->text);
}

static void end_gracefully(struct http2 *h)
{
	nghttp2_session *client = h->sessions[PC_CLIENT];

	if (!h->is_ending)
		check(nghttp2_submit_goaway(client, 0,
					    nghttp2_session_get_last_proc_stream_id(client),
					    NGHTTP2_NO_ERROR, NULL, 0));
	h->is_ending = true;
}

/* REFUSED_STREAM tells the client that it is safe to try again. */
static void lose_answer(struct http2 *h, struct stream *s, uint32_t code, const char *cause)
{
	if (s->halves[PC_SERVER].has_ended || !s->halves[PC_CLIENT].id || !s->exchange.connection)
		return;
	pc_exchange_fail(&s->exchange, cause);
	if (!s->halves[PC_SERVER].has_head && code == NGHTTP2_NO_ERROR)
		send_refusal(h, s);
	else
		reset(h, s, PC_CLIENT, code ?: NGHTTP2_INTERNAL_ERROR);
}

static void on_request(struct pc_connection *c, struct stream *s)
{
	struct half *request = &s->halves[PC_CLIENT];
	struct http2 *h = c->state;
	nghttp2_nv fields[PC_FIELDS_MAX];
	int32_t id;

	s->exchange.request_is_whole = request->has_ended;
	s->exchange.has_body =
		!request->has_ended &&
		strcmp(pc_head_get(&request->head, "content-length") ?: "", "0") != 0;
	if (request->is_too_large)
		pc_exchange_reject(&s->exchange, c, &request->head, PC_REASON_GATEWAY_LIMIT,
				   "its head is too large");
	if (request->is_too_large || !pc_exchange_begin(&s->exchange, c, &request->head)) {
		send_refusal(h, s);
		return;
	}
	if (h->has_no_server) {
		lose_answer(h, s, c->failure.reason ? 0 : NGHTTP2_REFUSED_STREAM, "it has gone");
		end_gracefully(h);
		return;
	}
	pc_connection_dial(c);
	id = nghttp2_submit_request(
		h->sessions[PC_SERVER], NULL, fields, list_fields(&request->head, fields),
		request->has_ended ? NULL : &(nghttp2_data_provider){ { .ptr = s }, read_body }, s);
	check(id);
	if (id > 0)
		s->halves[PC_SERVER].id = id;
	else
		lose_answer(h, s, NGHTTP2_REFUSED_STREAM, nghttp2_strerror(id));
}

static bool is_interim(const struct pc_head *head)
{
	return *(pc_head_get(head, ":status") ?: "") == '1';
}

static void on_answer(struct http2 *h, struct stream *s)
{
	struct half *answer = &s->halves[PC_SERVER];
	nghttp2_nv fields[PC_FIELDS_MAX];

	if (is_interim(&answer->head))
		check(nghttp2_submit_headers(h->sessions[PC_CLIENT], 0, s->halves[PC_CLIENT].id,
					     NULL, fields, list_fields(&answer->head, fields),
					     NULL));
	else if (pc_exchange_answer(&s->exchange, &answer->head))
		send_answer(h, s, &answer->head, !answer->has_ended);
	else
		send_refusal(h, s);
}

static int on_head_begin(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct pc_connection *c = context;
	struct http2 *h = c->state;

	if (s) {
		pc_head_reset(&s->halves[side_of(h, session)].head);
		return 0;
	}
	if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	/* Streams that the client has reset may still be open towards the server. */
	if (h->count >= 2 * PC_STREAMS_MAX) {
		pc_connection_report(c, PC_REASON_GATEWAY_LIMIT, "too many streams are open");
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	s = pc_alloc(sizeof(*s));
	s->exchange.version = "2";
	s->halves[PC_CLIENT] =
		(struct half){ frame->hd.stream_id, .body = pc_must(evbuffer_new()) };
	s->halves[PC_SERVER].body = pc_must(evbuffer_new());
	LIST_INSERT_HEAD(&h->streams, s, link);
	h->count++;
	h->unfinished = s;
	pc_connection_allow(c, PC_OPENING_TIME);
	return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, s);
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
		    void *context)
{
	struct http2 *h = ((struct pc_connection *)context)->state;
	struct stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct half *half = s ? &s->halves[side_of(h, session)] : NULL;

	if (half && !half->is_too_large)
		half->is_too_large =
			!pc_head_add(&half->head, (const char *)name, (const char *)value);
	return 0;
}

/* Without this, nghttp2 would leave such a field out, and the message would go on. */
static int on_bad_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
			size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
			void *context)
{
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static void on_head(struct pc_connection *c, struct stream *s, enum pc_side from)
{
	struct half *half = &s->halves[from];
	struct http2 *h = c->state;

	if (from == PC_CLIENT && !half->has_head) {
		half->has_head = true;
		h->unfinished = NULL;
		on_request(c, s);
	} else if (half->is_too_large ||
		   (is_interim(&half->head) && ++s->interim > PC_INTERIM_MAX)) {
		half->has_ended = false;
		drop(h, s, from);
		reset(h, s, PC_SERVER, NGHTTP2_CANCEL);
		lose_answer(h, s, 0,
			    half->is_too_large ? "a head is too large" :
						 "it has too many 1xx answers");
	} else if (half->has_head) {
		half->has_trailers = true;
	} else {
		on_answer(h, s);
	}
}

/* Streams that had to queue here could fill the window, and stall those that they wait for. */
static void follow_stream_limit(struct http2 *h)
{
	nghttp2_settings_entry limit = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS };

	limit.value =
		nghttp2_session_get_remote_settings(h->sessions[PC_SERVER], limit.settings_id);
	if (limit.value > PC_STREAMS_MAX)
		limit.value = PC_STREAMS_MAX;
	if (limit.value != h->stream_limit)
		check(nghttp2_submit_settings(h->sessions[PC_CLIENT], 0, &limit, 1));
	h->stream_limit = limit.value;
}

static void wake(struct http2 *h, const struct stream *s, enum pc_side to)
{
	if (s->halves[to].id)
		nghttp2_session_resume_data(h->sessions[to], s->halves[to].id);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct pc_connection *c = context;
	enum pc_side from = side_of(c->state, session);

	if (frame->hd.type == NGHTTP2_GOAWAY && from == PC_SERVER)
		end_gracefully(c->state);
	if (frame->hd.type == NGHTTP2_SETTINGS && from == PC_SERVER)
		follow_stream_limit(c->state);
	if (!s || s->halves[from].is_dropped ||
	    (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	s->halves[from].has_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	s->exchange.request_is_whole = s->halves[PC_CLIENT].has_ended;
	if (frame->hd.type == NGHTTP2_HEADERS)
		on_head(c, s, from);
	wake(c->state, s, !from);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
		   size_t len, void *context)
{
	struct http2 *h = ((struct pc_connection *)context)->state;
	struct stream *s = nghttp2_session_get_stream_user_data(session, id);
	enum pc_side from = side_of(h, session);

	if (!s || s->halves[from].is_dropped)
		return nghttp2_session_consume(session, id, len);
	*(from == PC_CLIENT ? &s->exchange.sent : &s->exchange.received) += len;
	h->held[from] += len;
	check(evbuffer_add(s->halves[from].body, bytes, len) ? NGHTTP2_ERR_NOMEM : 0);
	wake(h, s, !from);
	return 0;
}

/* For a client that has its whole answer, and is still sending what the server does not want. */
static void stop_request(struct http2 *h, struct stream *s)
{
	if (!s->is_own_answer && !s->halves[PC_SERVER].id && !s->halves[PC_CLIENT].has_ended)
		reset(h, s, PC_CLIENT, NGHTTP2_NO_ERROR);
}

/* This is how nghttp2 tells of a client that has broken the protocol. */
static void report_goaway(struct pc_connection *c, const nghttp2_goaway *goaway)
{
	__free char *cause =
		pc_format("%s %.*s", nghttp2_http2_strerror(goaway->error_code),
			  (int)goaway->opaque_data_len, (const char *)goaway->opaque_data ?: "");

	pc_connection_report(c, PC_REASON_BAD_REQUEST, pc_text_trim(cause));
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	struct pc_connection *c = context;

	if (side_of(c->state, session) == PC_SERVER)
		return 0;
	if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code)
		report_goaway(c, &frame->goaway);
	else if (s && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
		stop_request(c->state, s);
	return 0;
}

static void close_side(struct pc_connection *c, struct stream *s, enum pc_side side, uint32_t code)
{
	const struct half *request = &s->halves[PC_CLIENT];
	struct http2 *h = c->state;

	s->halves[side].id = 0;
	drop(h, s, !side);
	if (side == PC_SERVER &&
	    nghttp2_session_get_stream_local_close(h->sessions[PC_CLIENT], request->id) == 1)
		stop_request(h, s);
	else if (side == PC_SERVER)
		lose_answer(h, s, code, code ? nghttp2_http2_strerror(code) : "it has gone");
	else if (code == NGHTTP2_PROTOCOL_ERROR && !request->has_head)
		pc_exchange_reject(&s->exchange, c, &request->head, PC_REASON_BAD_REQUEST, NULL);
	else if (code || !request->has_ended || !s->halves[PC_SERVER].has_ended)
		reset(h, s, PC_SERVER, code ?: NGHTTP2_CANCEL);
	if (!s->halves[!side].id)
		free_stream(h, s);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, id);
	struct pc_connection *c = context;
	enum pc_side side = side_of(c->state, session);

	if (!s)
		return 0;
	if (side == PC_SERVER && !code && s->halves[side].has_head && !s->halves[side].has_ended) {
		s->halves[side].has_ended = s->halves[side].is_stopped = true;
		wake(c->state, s, PC_CLIENT);
	}
	close_side(c, s, side, code);
	return 0;
}

static void open_session(struct pc_connection *c, enum pc_side side)
{
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, PC_STREAM_WINDOW },
		{ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, PC_HEAD_MAX },
		side == PC_CLIENT ?
			(nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
						  FIRST_STREAM_LIMIT } :
			(nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	nghttp2_session **session = &((struct http2 *)c->state)->sessions[side];
	nghttp2_session_callbacks *calls;
	nghttp2_option *options;

	check(nghttp2_session_callbacks_new(&calls));
	check(nghttp2_option_new(&options));
	nghttp2_session_callbacks_set_on_begin_headers_callback(calls, on_head_begin);
	nghttp2_session_callbacks_set_on_header_callback(calls, on_field);
	nghttp2_session_callbacks_set_on_invalid_header_callback(calls, on_bad_field);
	nghttp2_session_callbacks_set_on_frame_recv_callback(calls, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(calls, on_data);
	nghttp2_session_callbacks_set_on_frame_send_callback(calls, on_frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(calls, on_close);
	nghttp2_option_set_no_auto_window_update(options, 1);
	nghttp2_option_set_no_closed_streams(options, 1);
	nghttp2_option_set_max_send_header_block_length(options, 2 * PC_HEAD_MAX);
	check(side == PC_CLIENT ? nghttp2_session_server_new2(session, calls, c, options) :
				  nghttp2_session_client_new2(session, calls, c, options));
	nghttp2_session_callbacks_del(calls);
	nghttp2_option_del(options);
	check(nghttp2_submit_settings(*session, 0, settings, PC_COUNT(settings)));
	check(nghttp2_session_set_local_window_size(*session, 0, 0, PC_CONNECTION_WINDOW));
}

static struct http2 *state_of(struct pc_connection *c)
{
	struct http2 *h = c->state;

	for (enum pc_side side = 0; side < PC_SIDES; side++)
		if (!h->sessions[side])
			open_session(c, side);
	return h;
}

static void lose_server(struct pc_connection *c)
{
	struct http2 *h = state_of(c);

	if (h->has_no_server)
		return;
	h->has_no_server = true;
	/* If it has never been there, the first request is told why. The next connection tries
	 * anew. */
	if (!c->failure.reason || h->count)
		end_gracefully(h);
	for (struct stream *s = LIST_FIRST(&h->streams), *next; s; s = next) {
		next = LIST_NEXT(s, link);
		if (s->halves[PC_SERVER].id)
			close_side(c, s, PC_SERVER, 0);
	}
}

static size_t receive(struct pc_connection *c, enum pc_side side, const char *bytes, size_t len)
{
	struct http2 *h = state_of(c);
	ssize_t result = 0;

	if (side == PC_CLIENT || !h->has_no_server)
		result = nghttp2_session_mem_recv(h->sessions[side], (const uint8_t *)bytes, len);
	if (nghttp2_session_get_outbound_queue_size(h->sessions[side]) > PC_FRAMES_MAX)
		result = NGHTTP2_ERR_FLOODED;
	if (result < 0 && side == PC_SERVER) {
		lose_server(c);
	} else if (result < 0) {
		pc_connection_report(c, PC_REASON_BAD_REQUEST, nghttp2_strerror((int)result));
		pc_connection_enter(c, &pc_closing);
	}
	return len;
}

/* nghttp2 would wait for half of the window to be free, which a few stalled streams prevent. */
static void reopen_window(struct http2 *h, enum pc_side side)
{
	nghttp2_session *session = h->sessions[side];
	int32_t freed =
		nghttp2_session_get_effective_recv_data_length(session) - (int32_t)h->held[side];

	if (freed > nghttp2_session_get_local_window_size(session))
		check(nghttp2_submit_window_update(session, 0, 0, freed));
}

static bool send_frames(struct pc_connection *c, enum pc_side side)
{
	struct http2 *h = c->state;
	const uint8_t *bytes;
	bool has_sent = false;
	ssize_t len;

	reopen_window(h, side);
	while (pc_channel_backlog(&c->channels[side]) < 2 * PC_BACKLOG_MAX &&
	       (len = nghttp2_session_mem_send(h->sessions[side], &bytes))) {
		check((int)len);
		pc_channel_send(&c->channels[side], bytes, len);
		has_sent = true;
	}
	return has_sent;
}

static bool is_finished(nghttp2_session *session)
{
	return !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
}

static bool advance(struct pc_connection *c)
{
	struct http2 *h = state_of(c);
	bool has_sent;

	if (c->told_end[PC_SERVER] || is_finished(h->sessions[PC_SERVER]))
		lose_server(c);
	has_sent = !h->has_no_server && send_frames(c, PC_SERVER);
	has_sent |= send_frames(c, PC_CLIENT);
	if (!h->unfinished)
		pc_connection_allow_quiet(c, h->count ? PC_QUIET_TIME : PC_IDLE_TIME);
	if (c->channels[PC_CLIENT].cannot_send || is_finished(h->sessions[PC_CLIENT]) ||
	    (c->told_end[PC_CLIENT] && !c->dial && !has_sent))
		pc_connection_enter(c, &pc_closing);
	return has_sent;
}

static void on_timeout(struct pc_connection *c)
{
	struct http2 *h = state_of(c);

	if (h->unfinished)
		pc_connection_report(c, PC_REASON_GATEWAY_LIMIT, "its head takes too long");
	check(nghttp2_session_terminate_session(h->sessions[PC_CLIENT], NGHTTP2_NO_ERROR));
	send_frames(c, PC_CLIENT);
	pc_connection_enter(c, &pc_closing);
}

static void clear(struct pc_connection *c)
{
	struct http2 *h = c->state;

	for (struct stream *s = LIST_FIRST(&h->streams), *next; s; s = next) {
		next = LIST_NEXT(s, link);
		free_stream(h, s);
	}
	nghttp2_session_del(h->sessions[PC_CLIENT]);
	nghttp2_session_del(h->sessions[PC_SERVER]);
}

const struct pc_phase pc_http2 = {
	receive, NULL, advance, on_timeout, clear, sizeof(struct http2), .has_own_windows = true
};
