/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Tells TLS from HTTP. The caller alternates between skipping what it can and feeding one byte. */
#pragma once

#include "parse/stream.h"

/* Record types. Some servers put up with the first two before a hello. */
#define PC_TLS_CHANGE_CIPHER 20
#define PC_TLS_ALERT 21
#define PC_TLS_HANDSHAKE 22

enum pc_stream_result pc_tls_begin(struct pc_stream *s);
enum pc_stream_result pc_tls_feed(struct pc_stream *s, __u32 c);
enum pc_stream_result pc_http_feed(struct pc_stream *s, __u32 byte);

/* Parts of pc_http_feed, global so that they are verified apart. */
enum pc_stream_result pc_http_request_line_byte(struct pc_stream *s, __u32 c);
enum pc_stream_result pc_http_field_byte(struct pc_stream *s, __u32 c);

static __always_inline bool pc_http_is_blank(__u8 c)
{
	return c == ' ' || c == '\t';
}

static __always_inline void pc_http_begin(struct pc_stream *s)
{
	s->kind = PC_STREAM_HTTP;
	s->named = false;
	__builtin_memset(&s->http, 0, sizeof(s->http));
}

/* Passes over up to @available bytes at once. The last byte of the hello is left for feeding. */
static __always_inline __u32 pc_tls_skip(struct pc_stream *s, __u32 available)
{
	__u32 n = pc_min(s->skip, available);

	if (s->tls.header_at)
		return 0;
	n = pc_min(n, s->tls.record_left);
	n = pc_min(n, s->tls.hello_left - 1);
	s->skip -= n;
	s->tls.record_left -= n;
	s->tls.hello_left -= n;
	return n;
}

static __always_inline __u32 pc_client_skip(struct pc_stream *s, __u32 available)
{
	__u32 n;

	if (s->kind == PC_STREAM_DONE)
		return available;
	if (s->kind == PC_STREAM_TLS)
		return pc_tls_skip(s, available);
	n = pc_min(s->skip, available);
	s->skip -= n;
	return n;
}

static __always_inline int pc_client_feed(struct pc_stream *s, __u8 c)
{
	if (s->kind == PC_STREAM_UNDECIDED) {
		if (c == '\r' || c == '\n' || pc_http_is_blank(c))
			return PC_STREAM_MORE;
		if (c != PC_TLS_HANDSHAKE && c != PC_TLS_ALERT && c != PC_TLS_CHANGE_CIPHER)
			pc_http_begin(s);
		else if (s->proxy || s->had_request)
			return PC_STREAM_OTHER;
		else
			pc_tls_begin(s);
	}
	return s->kind == PC_STREAM_TLS ? pc_tls_feed(s, c) : pc_http_feed(s, c);
}
