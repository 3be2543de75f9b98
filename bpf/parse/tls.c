// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The server name in a ClientHello (RFC 8446 4.1.2, RFC 6066 3). The hello may span records. It is
 * read to its end, so that a second name cannot hide behind an allowed one.
 */
#include "parse/client.h"

#define PC_TLS_MAJOR 3
#define PC_TLS_CLIENT_HELLO 1
#define PC_TLS_SERVER_NAME 0
#define PC_TLS_VERSION_AND_RANDOM 34

enum field {
	PC_TLS_HEADER,
	PC_TLS_SESSION_ID_LEN,
	PC_TLS_SUITES_LEN,
	PC_TLS_COMPRESSION_LEN,
	PC_TLS_EXTENSIONS_LEN,
	PC_TLS_EXTENSION,
	PC_TLS_NAME_LIST,
	PC_TLS_NAME_LEN,
	PC_TLS_NAME,
};

/* Passes over @skip bytes, then reads @size bytes as @field. */
static __always_inline enum pc_stream_result expect(struct pc_stream *s, __u32 skip, __u8 field,
						    __u16 size)
{
	s->skip = skip;
	s->tls.field = field;
	s->tls.field_left = size;
	s->tls.value = 0;
	return PC_STREAM_MORE;
}

__noinline enum pc_stream_result pc_tls_begin(struct pc_stream *s)
{
	if (!s)
		return PC_STREAM_BAD;
	s->kind = PC_STREAM_TLS;
	s->named = false;
	__builtin_memset(&s->tls, 0, sizeof(s->tls));
	return expect(s, 0, PC_TLS_HEADER, 4);
}

static __always_inline enum pc_stream_result field_done(struct pc_stream *s)
{
	__u32 value = s->tls.value;

	switch (s->tls.field) {
	case PC_TLS_HEADER:
		s->tls.hello_left = value & 0xffffff;
		if (!s->tls.hello_left)
			return PC_STREAM_BAD;
		return expect(s, PC_TLS_VERSION_AND_RANDOM, PC_TLS_SESSION_ID_LEN, 1);
	case PC_TLS_SESSION_ID_LEN:
		return expect(s, value, PC_TLS_SUITES_LEN, 2);
	case PC_TLS_SUITES_LEN:
		return expect(s, value, PC_TLS_COMPRESSION_LEN, 1);
	case PC_TLS_COMPRESSION_LEN:
		return expect(s, value, PC_TLS_EXTENSIONS_LEN, 2);
	case PC_TLS_EXTENSIONS_LEN:
		if (value != s->tls.hello_left)
			return PC_STREAM_BAD;
		return expect(s, 0, PC_TLS_EXTENSION, 4);
	case PC_TLS_EXTENSION: /* type and length */
		s->tls.extension_len = value;
		if (value >> 16 != PC_TLS_SERVER_NAME)
			return expect(s, value & 0xffff, PC_TLS_EXTENSION, 4);
		return s->named ? PC_STREAM_BAD : expect(s, 0, PC_TLS_NAME_LIST, 2);
	case PC_TLS_NAME_LIST:
		if (value + 2 != s->tls.extension_len)
			return PC_STREAM_BAD;
		return expect(s, 0, PC_TLS_NAME_LEN, 3);
	case PC_TLS_NAME_LEN: /* after a type byte of 0; the name must be the list's only entry */
		if (!value || value + 5 != s->tls.extension_len)
			return PC_STREAM_BAD;
		pc_name_clear(&s->name);
		return expect(s, 0, PC_TLS_NAME, value);
	default:
		expect(s, 0, PC_TLS_EXTENSION, 4);
		return pc_stream_finish_name(s, PC_STREAM_NAME);
	}
}

static __always_inline enum pc_stream_result hello_byte(struct pc_stream *s, __u8 c)
{
	if (s->skip) {
		s->skip--;
		return PC_STREAM_MORE;
	}
	if (s->tls.field == PC_TLS_NAME && !pc_stream_append_name(s, c))
		return PC_STREAM_BAD;
	s->tls.value = s->tls.value << 8 | c;
	return --s->tls.field_left ? PC_STREAM_MORE : field_done(s);
}

/*
 * Other protocols can begin with the same byte, such as a length. What has not TLS's version and
 * goes wrong before a hello has begun is one of those.
 */
static __always_inline enum pc_stream_result not_a_hello(const struct pc_tls *tls)
{
	return tls->in_hello || tls->major == PC_TLS_MAJOR ? PC_STREAM_BAD : PC_STREAM_OTHER;
}

/* Type, two bytes of version, two of length. */
static __always_inline enum pc_stream_result record_header_byte(struct pc_tls *tls, __u8 c)
{
	__u8 at = tls->header_at++;

	if (at == 0)
		tls->record_type = c;
	if (at == 1)
		tls->major = c;
	if (at >= 3)
		tls->record_left = tls->record_left << 8 | c;
	if (at == 4)
		tls->header_at = 0;
	if ((at == 1 && tls->record_type != PC_TLS_HANDSHAKE) || (at == 4 && !tls->record_left))
		return not_a_hello(tls);
	return PC_STREAM_MORE;
}

__noinline enum pc_stream_result pc_tls_feed(struct pc_stream *s, __u32 c)
{
	bool last;
	int result;

	if (!s)
		return PC_STREAM_BAD;
	if (s->tls.header_at || !s->tls.record_left)
		return record_header_byte(&s->tls, c);
	if (!s->tls.in_hello && c != PC_TLS_CLIENT_HELLO)
		return not_a_hello(&s->tls);
	s->tls.in_hello = true;
	s->tls.record_left--;
	last = s->tls.field != PC_TLS_HEADER && !--s->tls.hello_left;
	result = hello_byte(s, c);
	if (!last || result == PC_STREAM_BAD)
		return result;
	s->kind = PC_STREAM_DONE;
	return s->named ? result : PC_STREAM_NO_NAME;
}
