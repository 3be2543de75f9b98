// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A compressed body is unpacked, searched and packed again. So the client gets the coding that the
 * server chose, and a small body that unpacks to a huge one takes no memory.
 */
#include "http/scrubber.h"

#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#define PIECE (16 << 10)
#define GZIP_WRAPPER 16
#define MEMORY_LEVEL 6
#define GRPC_HEAD 5

struct pc_recoder {
	z_stream in, out;
	bool is_within; /* a stream has begun, and has not ended */
	pc_sink *sink;
	void *context;
};

void pc_scrubber_clear(struct pc_scrubber *s)
{
	pc_swapper_clear(&s->swapper);
	if (s->recoder) {
		inflateEnd(&s->recoder->in);
		deflateEnd(&s->recoder->out);
	}
	free(pc_take(s->recoder));
}

bool pc_scrubber_set_coding(struct pc_scrubber *s, const char *coding)
{
	bool is_gzip = !strcasecmp(coding, "gzip") || !strcasecmp(coding, "x-gzip");
	int bits = MAX_WBITS + (is_gzip ? GZIP_WRAPPER : 0);

	if (!is_gzip && strcasecmp(coding, "deflate") != 0)
		return !*coding || !strcasecmp(coding, "identity");
	s->recoder = pc_alloc(sizeof(*s->recoder));
	if (inflateInit2(&s->recoder->in, bits) ||
	    deflateInit2(&s->recoder->out, Z_BEST_SPEED, Z_DEFLATED, bits, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY))
		pc_must(NULL);
	return true;
}

static void pack(struct pc_recoder *r, const char *bytes, size_t len, int flush)
{
	char piece[PIECE];

	r->out.next_in = (const uint8_t *)bytes;
	r->out.avail_in = len;
	do {
		r->out.next_out = (uint8_t *)piece;
		r->out.avail_out = sizeof(piece);
		deflate(&r->out, flush);
		if (r->out.avail_out < sizeof(piece))
			r->sink(piece, sizeof(piece) - r->out.avail_out, r->context);
	} while (!r->out.avail_out);
}

static void pack_some(const char *bytes, size_t len, void *recoder)
{
	pack(recoder, bytes, len, Z_NO_FLUSH);
}

/* A server's frames have no mask. Their length is in the second byte, or in two or eight more. */
static void read_head(struct pc_messages *m, uint8_t byte)
{
	size_t first = 1, size = GRPC_HEAD;

	m->head[m->head_len++] = byte;
	if (m->kind == PC_WEBSOCKET_FRAMES) {
		first += m->head[1] >= 126;
		size = m->head[1] < 126 ? 2 : m->head[1] == 126 ? 4 : sizeof(m->head);
	}
	if (m->head_len < size)
		return;
	while (first < size)
		m->left = m->left << 8 | m->head[first++];
	m->head_len = 0;
}

static bool ends_message(struct pc_messages *m, const char *bytes, size_t len)
{
	for (size_t at = 0; m->kind && at < len;) {
		size_t step = m->left < len - at ? m->left : len - at;

		m->left -= step;
		at += step;
		if (!step)
			read_head(m, bytes[at++]);
	}
	return m->kind && !m->left && !m->head_len;
}

bool pc_scrubber_feed(struct pc_scrubber *s, const char *bytes, size_t len, pc_sink *sink,
		      void *context)
{
	struct pc_recoder *r = s->recoder;
	char piece[PIECE];

	if (!r) {
		pc_swapper_feed(&s->swapper, bytes, len, sink, context);
		if (ends_message(&s->messages, bytes, len))
			pc_swapper_finish(&s->swapper, sink, context);
		return true;
	}
	r->sink = sink;
	r->context = context;
	r->in.next_in = (const uint8_t *)bytes;
	r->in.avail_in = len;
	for (bool has_more = len; has_more;) {
		int result;

		r->in.next_out = (uint8_t *)piece;
		r->in.avail_out = sizeof(piece);
		result = inflate(&r->in, Z_NO_FLUSH);
		if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
			return false;
		pc_swapper_feed(&s->swapper, piece, sizeof(piece) - r->in.avail_out, pack_some, r);
		r->is_within = result != Z_STREAM_END;
		has_more = r->in.avail_in || (r->is_within && !r->in.avail_out);
		if (!r->is_within) /* gzip allows another */
			inflateReset(&r->in);
	}
	pack(r, NULL, 0, Z_SYNC_FLUSH);
	return true;
}

bool pc_scrubber_finish(struct pc_scrubber *s, pc_sink *sink, void *context)
{
	struct pc_recoder *r = s->recoder;

	if (!r) {
		pc_swapper_finish(&s->swapper, sink, context);
	} else if (r->sink && !r->is_within) {
		pc_swapper_finish(&s->swapper, pack_some, r);
		pack(r, NULL, 0, Z_FINISH);
	}
	return !r || !r->is_within;
}
