// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * HTTP/1 requests (RFC 9112): the target, the Host header, and enough of the framing to find the
 * next request on the connection.
 *
 * Servers forgive different mistakes. A request that two of them could read in two ways is BAD, and
 * a first line that is not a request line counts as another protocol only if it never says "HTTP/".
 */
#include "parse/client.h"

enum http_state {
	PC_HTTP_METHOD,
	PC_HTTP_SCHEME, /* or the first byte of a path */
	PC_HTTP_AUTHORITY,
	PC_HTTP_PATH,
	PC_HTTP_VERSION,
	PC_HTTP_ODD_LINE,
	PC_HTTP_FIELD_NAME,
	PC_HTTP_HOST,
	PC_HTTP_LENGTH,
	PC_HTTP_ENCODING,
	PC_HTTP_FIELD_VALUE,
	PC_HTTP_CHUNK_SIZE,
	PC_HTTP_CHUNK_END,
	PC_HTTP_TRAILER,
};

enum authority_part {
	PC_HTTP_IN_HOST,
	PC_HTTP_IN_BRACKETS,
	PC_HTTP_AFTER_BRACKETS,
	PC_HTTP_IN_PORT,
};

#define PC_HTTP_MARK 0x687474702fULL /* "http/" */

static __always_inline enum pc_stream_result enter(struct pc_http *h, __u8 state)
{
	h->state = state;
	h->word_len = 0;
	return PC_STREAM_MORE;
}

/* A word that does not fit stays too long to equal any that we look for. */
static __always_inline enum pc_stream_result collect(struct pc_http *h, __u8 c)
{
	if (h->word_len < PC_HTTP_WORD_MAX)
		h->word[pc_index(h->word_len++, PC_HTTP_WORD_MAX)] = (char)c;
	return PC_STREAM_MORE;
}

static __always_inline bool word_equals(const struct pc_http *h, const char *text, __u32 len)
{
	__u8 diff = h->word_len ^ len;

#ifdef __bpf__
#pragma clang loop unroll(full)
#endif
	for (__u32 i = 0; i < len; i++)
		diff |= h->word[i] ^ text[i];
	return !diff;
}

#define word_is(h, literal) word_equals(h, literal, sizeof(literal) - 1)

static __always_inline bool is_token(__u8 c)
{
	return c > ' ' && c < 0x7f;
}

/* What some servers split a request line at. */
static __always_inline bool may_pass_for_space(__u8 c)
{
	return c == '\t' || c == '\v' || c == '\f' || (c >= 0x1c && c <= 0x1f) || c == 0x85 ||
	       c == 0xa0;
}

static __always_inline enum pc_stream_result begin_authority(struct pc_stream *s, __u8 state,
							     __u32 default_port)
{
	pc_name_clear(&s->name);
	s->port = default_port;
	s->http.authority = PC_HTTP_IN_HOST;
	return enter(&s->http, state);
}

static __always_inline bool authority_byte(struct pc_stream *s, __u8 c)
{
	struct pc_http *h = &s->http;

	if (h->authority == PC_HTTP_IN_PORT) {
		s->port = s->port * 10 + (c - '0');
		return pc_is_digit(c) && s->port <= 0xffff;
	}
	if (h->authority == PC_HTTP_IN_BRACKETS) {
		if (c != ']')
			return pc_stream_append_name(s, c);
		h->authority = PC_HTTP_AFTER_BRACKETS;
	} else if (c == ':') {
		h->authority = PC_HTTP_IN_PORT;
		s->port = 0;
	} else if (c == '[' && !s->name.len) {
		h->authority = PC_HTTP_IN_BRACKETS;
	} else {
		return h->authority == PC_HTTP_IN_HOST && pc_stream_append_name(s, c);
	}
	return true;
}

static __always_inline enum pc_stream_result odd_line(struct pc_http *h, __u8 c)
{
	if (h->has_target || (h->recent & 0xffffffffff) == PC_HTTP_MARK)
		return PC_STREAM_BAD;
	enter(h, PC_HTTP_ODD_LINE);
	return c == '\n' ? PC_STREAM_OTHER : PC_STREAM_MORE;
}

static __always_inline enum pc_stream_result version_done(struct pc_stream *s)
{
	struct pc_http *h = &s->http;

	if (word_is(h, "http/2.0") && h->h2_preface)
		return PC_STREAM_OTHER;
	if (!word_is(h, "http/1.1") && !word_is(h, "http/1.0"))
		return PC_STREAM_BAD;
	/* With an earlier request in flight, its 200 could pass for the tunnel's. */
	if ((s->proxy && !h->has_target) || (h->connect && s->had_request))
		return PC_STREAM_BAD;
	return enter(h, PC_HTTP_FIELD_NAME);
}

static __always_inline enum pc_stream_result target_byte(struct pc_stream *s, __u8 c)
{
	struct pc_http *h = &s->http;

	if (c == ' ' || (!h->connect && (c == '/' || c == '?'))) {
		h->has_target = true;
		enter(h, c == ' ' ? PC_HTTP_VERSION : PC_HTTP_PATH);
		return s->port ? pc_stream_finish_name(s, PC_STREAM_TARGET) : PC_STREAM_BAD;
	}
	if (authority_byte(s, c))
		return PC_STREAM_MORE;
	/* NATS, for one, also begins with CONNECT. */
	return h->connect && !s->proxy ? odd_line(h, c) : PC_STREAM_BAD;
}

static __always_inline enum pc_stream_result scheme_byte(struct pc_stream *s, __u8 c)
{
	struct pc_http *h = &s->http;

	if (!h->word_len && (c == '/' || c == '*'))
		return enter(h, PC_HTTP_PATH);
	collect(h, c);
	if (word_is(h, "http://"))
		return begin_authority(s, PC_HTTP_AUTHORITY, 80);
	if (word_is(h, "https://"))
		return begin_authority(s, PC_HTTP_AUTHORITY, 443);
	return is_token(c) && h->word_len < 8 ? PC_STREAM_MORE : odd_line(h, c);
}

__noinline enum pc_stream_result pc_http_request_line_byte(struct pc_stream *s, __u32 c)
{
	struct pc_http *h;

	if (!s)
		return PC_STREAM_BAD;
	h = &s->http;
	h->recent = h->recent << 8 | c;
	switch (h->state) {
	case PC_HTTP_METHOD:
		if (is_token(c))
			return collect(h, c);
		if (c != ' ')
			return may_pass_for_space(c) ? odd_line(h, c) : PC_STREAM_OTHER;
		h->h2_preface = word_is(h, "pri");
		h->connect = word_is(h, "connect");
		if (h->connect)
			return begin_authority(s, PC_HTTP_AUTHORITY, 0);
		return enter(h, PC_HTTP_SCHEME);
	case PC_HTTP_SCHEME:
		return scheme_byte(s, c);
	case PC_HTTP_AUTHORITY:
		return target_byte(s, c);
	case PC_HTTP_PATH:
		if (c == ' ')
			return enter(h, PC_HTTP_VERSION);
		return c < ' ' ? odd_line(h, c) : PC_STREAM_MORE;
	case PC_HTTP_VERSION:
		return c == '\n' ? version_done(s) : collect(h, c);
	default:
		return odd_line(h, c);
	}
}

static __always_inline enum pc_stream_result head_done(struct pc_stream *s)
{
	struct pc_http *h = &s->http;

	if (!s->named)
		return PC_STREAM_NO_NAME;
	if ((h->chunked && h->has_length) || (h->connect && (h->chunked || h->number)))
		return PC_STREAM_BAD;
	if (h->connect)
		s->wants_tunnel = true;
	else
		s->had_request = true;
	s->had_body |= h->chunked || h->number;
	if (h->chunked)
		return enter(h, PC_HTTP_CHUNK_SIZE);
	s->skip = h->number;
	s->kind = PC_STREAM_UNDECIDED;
	return PC_STREAM_MORE;
}

static __always_inline enum pc_stream_result field_name_byte(struct pc_stream *s, __u8 c)
{
	struct pc_http *h = &s->http;

	if (c == '\n')
		return h->word_len ? PC_STREAM_BAD : head_done(s);
	if (c != ':')
		return is_token(c) ? collect(h, c) : PC_STREAM_BAD;
	if (word_is(h, "host") && !h->connect)
		return begin_authority(s, PC_HTTP_HOST, 0);
	if (word_is(h, "content-length"))
		return h->has_length ? PC_STREAM_BAD : enter(h, PC_HTTP_LENGTH);
	if (word_is(h, "transfer-encoding"))
		return h->chunked ? PC_STREAM_BAD : enter(h, PC_HTTP_ENCODING);
	if (word_is(h, "upgrade"))
		s->wants_switch = true;
	return enter(h, PC_HTTP_FIELD_VALUE);
}

static __always_inline enum pc_stream_result value_done(struct pc_stream *s)
{
	struct pc_http *h = &s->http;
	int result = PC_STREAM_MORE;

	if (h->state == PC_HTTP_HOST)
		result = pc_stream_finish_name(s, PC_STREAM_NAME);
	else if ((h->state == PC_HTTP_LENGTH && !h->has_length) ||
		 (h->state == PC_HTTP_ENCODING && !word_is(h, "chunked")))
		result = PC_STREAM_BAD;
	h->chunked |= h->state == PC_HTTP_ENCODING;
	enter(h, PC_HTTP_FIELD_NAME);
	return result;
}

/* The values that we read are one word each, with blanks only around it. */
__noinline enum pc_stream_result pc_http_field_byte(struct pc_stream *s, __u32 c)
{
	struct pc_http *h;
	bool after_gap;

	if (!s)
		return PC_STREAM_BAD;
	h = &s->http;
	if (h->state == PC_HTTP_FIELD_NAME)
		return field_name_byte(s, c);
	if (c == '\n')
		return value_done(s);
	if (h->state == PC_HTTP_FIELD_VALUE)
		return PC_STREAM_MORE;
	after_gap = h->word_len && pc_http_is_blank(h->recent);
	h->recent = c;
	if (pc_http_is_blank(c))
		return PC_STREAM_MORE;
	if (after_gap)
		return PC_STREAM_BAD;
	collect(h, c);
	if (h->state == PC_HTTP_HOST)
		return authority_byte(s, c) ? PC_STREAM_MORE : PC_STREAM_BAD;
	if (h->state == PC_HTTP_LENGTH) {
		if (!pc_is_digit(c) || h->word_len > 18)
			return PC_STREAM_BAD;
		h->number = h->number * 10 + (c - '0');
		h->has_length = true;
	}
	return PC_STREAM_MORE;
}

/* Chunk extensions are refused: clients do not send them, and servers disagree on their ends. */
static __always_inline enum pc_stream_result chunked_byte(struct pc_stream *s, __u8 c)
{
	struct pc_http *h = &s->http;
	int digit = pc_hex_value(c);

	if (h->state == PC_HTTP_CHUNK_END)
		return c == '\n' ? enter(h, PC_HTTP_CHUNK_SIZE) : PC_STREAM_BAD;
	if (h->state == PC_HTTP_TRAILER) {
		if (c != '\n')
			return collect(h, c);
		if (!h->word_len)
			s->kind = PC_STREAM_UNDECIDED;
		return enter(h, PC_HTTP_TRAILER);
	}
	if (c == '\n' && h->word_len) {
		s->skip = h->number;
		h->number = 0;
		return enter(h, s->skip ? PC_HTTP_CHUNK_END : PC_HTTP_TRAILER);
	}
	if (digit < 0 || h->number >> 56)
		return PC_STREAM_BAD;
	h->number = h->number << 4 | digit;
	return collect(h, c);
}

static __always_inline enum pc_stream_result after_bare_cr(struct pc_stream *s, __u8 c)
{
	s->http.after_cr = false;
	if (s->http.state != PC_HTTP_METHOD && s->http.state != PC_HTTP_ODD_LINE)
		return PC_STREAM_BAD;
	enter(&s->http, PC_HTTP_ODD_LINE);
	return pc_http_request_line_byte(s, c);
}

__noinline enum pc_stream_result pc_http_feed(struct pc_stream *s, __u32 byte)
{
	__u8 c = pc_lower(byte);

	if (!s)
		return PC_STREAM_BAD;
	if (s->http.after_cr && c != '\n')
		return after_bare_cr(s, c);
	s->http.after_cr = c == '\r';
	if (c == '\r')
		return PC_STREAM_MORE;
	if (s->http.state < PC_HTTP_FIELD_NAME)
		return pc_http_request_line_byte(s, c);
	if (s->http.state < PC_HTTP_CHUNK_SIZE)
		return pc_http_field_byte(s, c);
	return chunked_byte(s, c);
}
