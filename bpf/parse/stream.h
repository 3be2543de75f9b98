/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What a client writes to a TCP connection, read one byte at a time so that it makes no difference
 * where segments end. Nothing is buffered but the name in hand.
 */
#pragma once

#include "parse/base.h"

/* What a byte completed. */
enum pc_stream_result {
	PC_STREAM_MORE,
	PC_STREAM_NAME,	   /* `name` is a TLS server name or an HTTP Host header */
	PC_STREAM_TARGET,  /* `name` and `port` are from CONNECT or an absolute URI */
	PC_STREAM_NO_NAME, /* a whole hello or request head went by without one */
	PC_STREAM_OTHER,   /* neither TLS nor HTTP/1 */
	PC_STREAM_BAD,
};

enum pc_stream_kind {
	PC_STREAM_UNDECIDED,
	PC_STREAM_TLS,
	PC_STREAM_HTTP,
	PC_STREAM_DONE, /* nothing more can be read */
};

struct pc_tls {
	__u32 value; /* of the field being read */
	__u32 hello_left;
	__u16 record_left;
	__u16 extension_len;
	__u16 field_left;
	__u8 field;
	__u8 record_type, major;
	bool in_hello;
	__u8 header_at; /* within a record's header */
};

#define PC_HTTP_WORD_MAX 32

struct pc_http {
	__u64 number; /* Content-Length, or a chunk's size */
	__u64 recent; /* the last eight bytes of the request line */
	char word[PC_HTTP_WORD_MAX];
	__u8 word_len;
	__u8 state;
	__u8 authority; /* which part of host:port is being read */
	bool after_cr;
	bool connect, h2_preface, has_target, has_length, chunked;
};

struct pc_stream {
	struct pc_name name;
	__u64 skip; /* bytes to pass over before the parser goes on */
	union {
		struct pc_tls tls;
		struct pc_http http;
	};
	__u32 port;
	__u8 kind;
	bool named;	  /* this hello or request has had a name */
	bool proxy;	  /* the peer is a proxy: each request must have a target */
	bool had_request; /* other than CONNECT */
	bool had_body;
	bool wants_switch; /* a request asked to upgrade to another protocol */
	bool wants_tunnel; /* a CONNECT was sent */
	__u8 response_at;  /* see net/response.bpf.c */
};

/* Host names, and what IP literals add to them. */
static __always_inline bool pc_stream_append_name(struct pc_stream *s, __u8 c)
{
	c = pc_lower(c);
	return (pc_is_name_char(c) || c == '.' || c == ':') && pc_name_append(&s->name, c);
}

static __always_inline enum pc_stream_result pc_stream_finish_name(struct pc_stream *s, int result)
{
	pc_name_drop_final_dot(&s->name);
	s->named = true;
	return s->name.len && s->name.len <= PC_NAME_MAX ? result : PC_STREAM_BAD;
}
