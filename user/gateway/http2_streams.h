/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The state of an HTTP/2 connection. http2.c has its two sessions, and http2_streams.c the rest. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "gateway/exchange.h"

/* What one side sends on a stream. */
struct half {
	int32_t id;	     /* 0 until the stream is open on that side, and once it has closed */
	struct pc_head head; /* and then the trailers */
	struct evbuffer *body;
	size_t owed; /* to its sender's window; a body that is packed anew has another length */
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
	size_t owed[PC_SIDES]; /* in all streams */
	bool has_no_server, is_ending;
};

static inline void check(int result)
{
	if (nghttp2_is_fatal(result))
		pc_must(NULL);
}

/* Their context is the pc_connection. */
void pc_http2_set_callbacks(nghttp2_session_callbacks *calls);

/* For a held request that has been decided. */
void pc_http2_resume(struct pc_connection *c, struct stream *s);

/* Frees the stream if its other side has closed too. */
void pc_http2_close_side(struct pc_connection *c, struct stream *s, enum pc_side side,
			 uint32_t code);
void pc_http2_free_stream(struct http2 *h, struct stream *s);

/* Tells the client to begin no more streams here. */
void pc_http2_end_gracefully(struct http2 *h);
