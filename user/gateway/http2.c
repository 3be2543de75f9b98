// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* HTTP/2, with an nghttp2 session for each side. */
#include "gateway/http2_streams.h"

#define FIRST_STREAM_LIMIT 100 /* what clients assume until a server has said */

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
	pc_http2_set_callbacks(calls);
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
	/*
	 * If it has never been there, the first request is told why. The next connection tries
	 * anew.
	 */
	if (!c->failure.reason || h->count)
		pc_http2_end_gracefully(h);
	for (struct stream *s = LIST_FIRST(&h->streams), *next; s; s = next) {
		next = LIST_NEXT(s, link);
		if (s->halves[PC_SERVER].id)
			pc_http2_close_side(c, s, PC_SERVER, 0);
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
		nghttp2_session_get_effective_recv_data_length(session) - (int32_t)h->owed[side];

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

static bool is_server_busy(const struct http2 *h)
{
	const struct stream *s;

	LIST_FOREACH(s, &h->streams, link)
		if (s->halves[PC_SERVER].id)
			return true;
	return false;
}

/*
 * For an approved request. Returns whether it can be sent now, or be told why not. A server that
 * has said goodbye can be called anew only after its last stream, which may last.
 */
static bool find_server(struct pc_connection *c)
{
	struct http2 *h = c->state;

	if (!h->has_no_server)
		return nghttp2_session_check_request_allowed(h->sessions[PC_SERVER]) ||
		       is_server_busy(h);
	if (!c->redial && c->failure.reason)
		return true;
	if (h->owed[PC_SERVER])
		return false;
	if (!c->redial)
		pc_connection_drop_server(c);
	if (!pc_connection_redial(c))
		return false;
	h->has_no_server = c->failure.reason;
	nghttp2_session_del(h->sessions[PC_SERVER]);
	open_session(c, PC_SERVER);
	return true;
}

static void resume_decided(struct pc_connection *c)
{
	struct http2 *h = c->state;
	struct stream *s;

	LIST_FOREACH(s, &h->streams, link)
		if (pc_exchange_is_decided(&s->exchange) &&
		    (s->exchange.hold.approval != PC_APPROVAL_GIVEN || find_server(c)))
			pc_http2_resume(c, s);
}

static bool advance(struct pc_connection *c)
{
	struct http2 *h = state_of(c);
	bool has_sent;

	if (c->told_end[PC_SERVER] || is_finished(h->sessions[PC_SERVER]))
		lose_server(c);
	resume_decided(c);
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
		pc_http2_free_stream(h, s);
	}
	nghttp2_session_del(h->sessions[PC_CLIENT]);
	nghttp2_session_del(h->sessions[PC_SERVER]);
}

const struct pc_phase pc_http2 = {
	receive, NULL, advance, on_timeout, clear, sizeof(struct http2), .has_own_windows = true
};
