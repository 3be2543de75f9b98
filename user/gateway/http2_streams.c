// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Every stream of the client's has one to the server. Data counts against its sender's window until
 * the other side has taken it, so a slow reader holds back its own stream, and the gateway holds no
 * more than the windows.
 */
#include "gateway/http2_streams.h"

#include <string.h>

#include "base/text.h"

static enum pc_side side_of(const struct http2 *h, const nghttp2_session *session)
{
	return session == h->sessions[PC_SERVER];
}

/* A body that is packed anew can grow, and then frees nothing until it has shrunk to its debt. */
static void release(struct http2 *h, struct stream *s, enum pc_side from)
{
	struct half *half = &s->halves[from];
	size_t waiting = evbuffer_get_length(half->body), len = half->owed - waiting;

	if (waiting >= half->owed)
		return;
	half->owed -= len;
	h->owed[from] -= len;
	check(nghttp2_session_consume_connection(h->sessions[from], len));
	if (half->id)
		check(nghttp2_session_consume_stream(h->sessions[from], half->id, len));
}

static void drop(struct http2 *h, struct stream *s, enum pc_side from)
{
	struct half *half = &s->halves[from];

	evbuffer_drain(half->body, SIZE_MAX);
	release(h, s, from);
	half->is_dropped = true;
}

void pc_http2_free_stream(struct http2 *h, struct stream *s)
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

	release(h, s, from);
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

void pc_http2_end_gracefully(struct http2 *h)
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

static void forward_request(struct pc_connection *c, struct stream *s, const struct pc_head *head)
{
	const struct half *request = &s->halves[PC_CLIENT];
	bool has_more =
		!request->has_ended || request->has_trailers || evbuffer_get_length(request->body);
	nghttp2_nv fields[PC_FIELDS_MAX];
	size_t count = list_fields(head, fields);
	struct http2 *h = c->state;
	int32_t id;

	if (h->has_no_server) {
		lose_answer(h, s, c->failure.reason ? 0 : NGHTTP2_REFUSED_STREAM, "it has gone");
		pc_http2_end_gracefully(h);
		return;
	}
	/* The size of a compressed head would tell whether the session has guessed a value. */
	for (size_t i = 0; s->exchange.credentials.given && i < count; i++)
		fields[i].flags = NGHTTP2_NV_FLAG_NO_INDEX;
	pc_connection_dial(c);
	id = nghttp2_submit_request(
		h->sessions[PC_SERVER], NULL, fields, count,
		has_more ? &(nghttp2_data_provider){ { .ptr = s }, read_body } : NULL, s);
	check(id);
	if (id > 0)
		s->halves[PC_SERVER].id = id;
	else
		lose_answer(h, s, NGHTTP2_REFUSED_STREAM, nghttp2_strerror(id));
}

static void follow_outcome(struct pc_connection *c, struct stream *s, const struct pc_head *head,
			   enum pc_outcome outcome)
{
	if (outcome == PC_REFUSED)
		send_refusal(c->state, s);
	else if (outcome == PC_PASSES)
		forward_request(c, s, head);
}

static void on_request(struct pc_connection *c, struct stream *s)
{
	struct half *request = &s->halves[PC_CLIENT];
	struct pc_exchange *x = &s->exchange;

	x->request_is_whole = request->has_ended;
	x->has_body = !request->has_ended &&
		      strcmp(pc_head_get(&request->head, "content-length") ?: "", "0") != 0;
	if (request->is_too_large)
		pc_exchange_reject(x, c, &request->head, PC_REASON_GATEWAY_LIMIT,
				   "its head is too large");
	follow_outcome(c, s, &request->head,
		       request->is_too_large ? PC_REFUSED :
					       pc_exchange_begin(x, c, &request->head));
}

void pc_http2_resume(struct pc_connection *c, struct stream *s)
{
	__head struct pc_head head = { 0 };

	follow_outcome(c, s, &head, pc_exchange_resume(&s->exchange, &head));
}

static void add_body(const char *bytes, size_t len, void *half)
{
	check(evbuffer_add(((struct half *)half)->body, bytes, len) ? NGHTTP2_ERR_NOMEM : 0);
}

/* For a message that cannot go on to its end. */
static void give_up(struct http2 *h, struct stream *s, enum pc_side from, const char *cause)
{
	s->halves[from].has_ended = false;
	drop(h, s, from);
	reset(h, s, PC_SERVER, NGHTTP2_CANCEL);
	lose_answer(h, s, 0, cause);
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
	else if (pc_exchange_answer(&s->exchange, &answer->head, !answer->has_ended))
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

/* For a request that has been refused after a part of it may have gone on. */
static void break_off(struct http2 *h, struct stream *s)
{
	if (!s->halves[PC_SERVER].has_head) {
		send_refusal(h, s);
		return;
	}
	drop(h, s, PC_CLIENT);
	reset(h, s, PC_CLIENT, NGHTTP2_CANCEL);
	reset(h, s, PC_SERVER, NGHTTP2_CANCEL);
}

static void on_head(struct pc_connection *c, struct stream *s, enum pc_side from)
{
	struct half *half = &s->halves[from];
	struct http2 *h = c->state;

	if (from == PC_SERVER)
		pc_credentials_take_out(&s->exchange.credentials, &half->head);
	if (from == PC_CLIENT && !half->has_head) {
		half->has_head = true;
		h->unfinished = NULL;
		on_request(c, s);
	} else if (half->is_too_large ||
		   (is_interim(&half->head) && ++s->interim > PC_INTERIM_MAX)) {
		give_up(h, s, from,
			half->is_too_large ? "a head is too large" : "it has too many 1xx answers");
	} else if (from == PC_CLIENT && !pc_exchange_sends_trailers(&s->exchange, &half->head)) {
		half->has_ended = false;
		break_off(h, s);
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
		pc_http2_end_gracefully(c->state);
	if (frame->hd.type == NGHTTP2_SETTINGS && from == PC_SERVER)
		follow_stream_limit(c->state);
	if (!s || s->halves[from].is_dropped ||
	    (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	s->halves[from].has_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	s->exchange.request_is_whole = s->halves[PC_CLIENT].has_ended;
	if (frame->hd.type == NGHTTP2_HEADERS)
		on_head(c, s, from);
	if (from == PC_SERVER && s->halves[from].has_ended && !s->halves[from].is_dropped &&
	    !pc_scrubber_finish(&s->exchange.credentials.scrubber, add_body, &s->halves[from]))
		give_up(c->state, s, from, PC_BAD_CODING);
	wake(c->state, s, !from);
	return 0;
}

static void pass_request_data(struct http2 *h, struct stream *s, const char *bytes, size_t len)
{
	if (pc_exchange_sends(&s->exchange, bytes, len))
		add_body(bytes, len, &s->halves[PC_CLIENT]);
	else
		break_off(h, s);
}

static void pass_answer_data(struct http2 *h, struct stream *s, const char *bytes, size_t len)
{
	struct pc_scrubber *scrubber = &s->exchange.credentials.scrubber;

	s->exchange.received += len;
	if (!pc_scrubber_is_on(scrubber))
		add_body(bytes, len, &s->halves[PC_SERVER]);
	else if (!pc_scrubber_feed(scrubber, bytes, len, add_body, &s->halves[PC_SERVER]))
		give_up(h, s, PC_SERVER, PC_BAD_CODING);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
		   size_t len, void *context)
{
	struct http2 *h = ((struct pc_connection *)context)->state;
	struct stream *s = nghttp2_session_get_stream_user_data(session, id);
	enum pc_side from = side_of(h, session);

	if (!s || s->halves[from].is_dropped)
		return nghttp2_session_consume(session, id, len);
	s->halves[from].owed += len;
	h->owed[from] += len;
	(from == PC_CLIENT ? pass_request_data : pass_answer_data)(h, s, (const char *)bytes, len);
	release(h, s, from);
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

void pc_http2_close_side(struct pc_connection *c, struct stream *s, enum pc_side side,
			 uint32_t code)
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
		pc_http2_free_stream(h, s);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
	struct stream *s = nghttp2_session_get_stream_user_data(session, id);
	struct pc_connection *c = context;
	enum pc_side side = side_of(c->state, session);

	if (!s)
		return 0;
	if (side == PC_SERVER && !code && s->halves[side].has_head && !s->halves[side].has_ended &&
	    (s->halves[side].is_dropped ||
	     pc_scrubber_finish(&s->exchange.credentials.scrubber, add_body, &s->halves[side]))) {
		s->halves[side].has_ended = s->halves[side].is_stopped = true;
		wake(c->state, s, PC_CLIENT);
	}
	pc_http2_close_side(c, s, side, code);
	return 0;
}

void pc_http2_set_callbacks(nghttp2_session_callbacks *calls)
{
	nghttp2_session_callbacks_set_on_begin_headers_callback(calls, on_head_begin);
	nghttp2_session_callbacks_set_on_header_callback(calls, on_field);
	nghttp2_session_callbacks_set_on_invalid_header_callback(calls, on_bad_field);
	nghttp2_session_callbacks_set_on_frame_recv_callback(calls, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(calls, on_data);
	nghttp2_session_callbacks_set_on_frame_send_callback(calls, on_frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(calls, on_close);
}
