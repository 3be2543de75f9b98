// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The status of a server's or a proxy's response. One is looked for at the start of a segment, and
 * after an interim response (1xx), which is read to its end wherever the segments end.
 */
#include "net/server_name.h"

#define VERSION 0x2e312f50545448ULL /* "HTTP/1.", the first byte lowest */
#define VERSION_LEN 7
#define READ_MAX 16384 /* of one segment */

/* The next byte. The values before these are places in the version. */
enum response_place {
	AT_MINOR = VERSION_LEN,
	AT_SPACE,
	AT_HUNDREDS,
	AT_TENS,
	AT_ONES,
	IN_INTERIM_LINE,
	AT_INTERIM_LINE,
	AT_OTHER,
};

struct response_walk {
	struct __sk_buff *skb;
	struct pc_socket *sock;
	__u32 payload;
};

static __always_inline __u8 take_byte(struct pc_socket *sock, __u8 at, __u8 c)
{
	switch (at) {
	case AT_MINOR:
		return AT_SPACE;
	case AT_SPACE:
		return c == ' ' ? AT_HUNDREDS : AT_OTHER;
	case AT_HUNDREDS:
		if (c == '2' && sock->stream.wants_tunnel)
			sock->tunnel = true;
		return c == '1' ? AT_TENS : AT_OTHER;
	case AT_TENS:
		return c == '0' ? AT_ONES : IN_INTERIM_LINE;
	case AT_ONES:
		if (c == '1')
			sock->switched = true;
		return c == '1' ? AT_OTHER : IN_INTERIM_LINE;
	case IN_INTERIM_LINE:
		return c == '\n' ? AT_INTERIM_LINE : IN_INTERIM_LINE;
	case AT_INTERIM_LINE:
		if (c == '\n')
			return 0;
		return c == '\r' ? AT_INTERIM_LINE : IN_INTERIM_LINE;
	default:
		return c == (__u8)(VERSION >> 8 * (at & 7)) ? at + 1 : AT_OTHER;
	}
}

static long response_step(__u32 i, struct response_walk *walk)
{
	struct pc_stream *stream = &walk->sock->stream;
	__u8 c, next;

	if (bpf_skb_load_bytes(walk->skb, walk->payload + i, &c, 1))
		return PC_STOP;
	next = take_byte(walk->sock, stream->response_at, c);
	stream->response_at = next == AT_OTHER ? 0 : next;
	return pc_stop_if(next == AT_OTHER);
}

__noinline pc_void pc_server_name_response(struct __sk_buff *skb, struct pc_socket *sock,
					   const struct pc_packet *packet)
{
	struct response_walk walk = { skb, sock, packet ? packet->payload : 0 };
	__u64 first = 0;

	if (!sock || !packet)
		return 0;
	/* A segment that comes twice or out of order must not hide the responses after it. */
	if (!bpf_skb_load_bytes(skb, packet->payload, &first, VERSION_LEN) && first == VERSION)
		sock->stream.response_at = 0;
	bpf_loop(pc_min(packet->len, READ_MAX), response_step, &walk, 0);
	return 0;
}
