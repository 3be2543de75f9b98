// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kubernetes/nri_wire.h"

#include <arpa/inet.h>

#define BODY_MAX (4 << 20) /* ttrpc's own limit */

struct piece_header {
	uint32_t channel, len;
};

struct frame_header {
	uint32_t len, stream;
	uint8_t type, flags;
} __attribute__((packed));

struct pc_nri_wire pc_nri_wire_new(void)
{
	return (struct pc_nri_wire){ { pc_must(evbuffer_new()), pc_must(evbuffer_new()) } };
}

void pc_nri_wire_clear(struct pc_nri_wire *wire)
{
	for (size_t i = 0; i < PC_COUNT(wire->channels); i++)
		if (wire->channels[i])
			evbuffer_free(pc_take(wire->channels[i]));
}

static int take_frame(struct evbuffer *bytes, enum pc_nri_wire_channel channel,
		      struct pc_nri_wire_frame *frame)
{
	struct frame_header header;
	size_t len;

	if (evbuffer_copyout(bytes, &header, sizeof(header)) != sizeof(header))
		return 0;
	len = ntohl(header.len);
	if (len > BODY_MAX)
		return pc_fail(EPROTO, "a message has %zu bytes", len);
	if (evbuffer_get_length(bytes) < sizeof(header) + len)
		return 0;
	*frame = (struct pc_nri_wire_frame){ channel, header.type, ntohl(header.stream),
					     pc_alloc(len + 1), len };
	evbuffer_drain(bytes, sizeof(header));
	evbuffer_remove(bytes, frame->body, len);
	return 1;
}

static int take_piece(struct pc_nri_wire *wire, struct evbuffer *input)
{
	struct piece_header header;
	uint32_t channel, len;

	if (evbuffer_copyout(input, &header, sizeof(header)) != sizeof(header))
		return 0;
	channel = ntohl(header.channel);
	len = ntohl(header.len);
	if (channel < PC_NRI_WIRE_PLUGIN || channel > PC_NRI_WIRE_RUNTIME ||
	    len > BODY_MAX + sizeof(struct frame_header))
		return pc_fail(EPROTO,
			       "a piece has %u bytes for channel %u; this is not NRI's socket", len,
			       channel);
	if (evbuffer_get_length(input) < sizeof(header) + len)
		return 0;
	evbuffer_drain(input, sizeof(header));
	evbuffer_remove_buffer(input, wire->channels[channel - 1], len);
	return 1;
}

int pc_nri_wire_read(struct pc_nri_wire *wire, struct evbuffer *input,
		     struct pc_nri_wire_frame *frame)
{
	int result;

	do {
		for (enum pc_nri_wire_channel channel = PC_NRI_WIRE_PLUGIN;
		     channel <= PC_NRI_WIRE_RUNTIME; channel++) {
			result = take_frame(wire->channels[channel - 1], channel, frame);
			if (result)
				return result;
		}
	} while ((result = take_piece(wire, input)) > 0);
	return result;
}

void pc_nri_wire_write(struct evbuffer *output, const struct pc_nri_wire_frame *frame)
{
	struct frame_header inner = { htonl(frame->len), htonl(frame->stream), frame->type };
	struct piece_header outer = { htonl(frame->channel), htonl(sizeof(inner) + frame->len) };

	if (evbuffer_add(output, &outer, sizeof(outer)) ||
	    evbuffer_add(output, &inner, sizeof(inner)) ||
	    evbuffer_add(output, frame->body, frame->len))
		pc_must(NULL);
}
