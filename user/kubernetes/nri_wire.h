/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * NRI's framing. One socket carries two streams of bytes, in pieces that have a channel and a
 * length in front. Each stream holds ttrpc's frames, which can be cut anywhere by the pieces.
 */
#pragma once

#include <event2/buffer.h>

#include "base/memory.h"

enum pc_wire_channel {
	PC_WIRE_PLUGIN = 1, /* the runtime calls */
	PC_WIRE_RUNTIME,    /* we do */
};

enum pc_wire_type {
	PC_WIRE_CALL = 1,
	PC_WIRE_OUTCOME,
};

struct pc_wire_frame {
	enum pc_wire_channel channel;
	enum pc_wire_type type;
	uint32_t stream;
	uint8_t *body;
	size_t len;
};

struct pc_wire {
	struct evbuffer *channels[PC_WIRE_RUNTIME];
};

struct pc_wire pc_wire_new(void);
void pc_wire_clear(struct pc_wire *wire);

/* Returns 1 with a frame, whose body the caller frees, or 0 until @input has more. */
int pc_wire_read(struct pc_wire *wire, struct evbuffer *input, struct pc_wire_frame *frame);
void pc_wire_write(struct evbuffer *output, const struct pc_wire_frame *frame);
