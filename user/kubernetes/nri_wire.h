/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * NRI's framing. One socket carries two streams of bytes, in pieces that have a channel and a
 * length in front. Each stream holds ttrpc's frames, which can be cut anywhere by the pieces.
 */
#pragma once

#include <event2/buffer.h>

#include "base/memory.h"

enum pc_nri_wire_channel {
	PC_NRI_WIRE_PLUGIN = 1, /* the runtime calls */
	PC_NRI_WIRE_RUNTIME,	/* we do */
};

enum pc_nri_wire_type {
	PC_NRI_WIRE_CALL = 1,
	PC_NRI_WIRE_OUTCOME,
};

struct pc_nri_wire_frame {
	enum pc_nri_wire_channel channel;
	enum pc_nri_wire_type type;
	uint32_t stream;
	uint8_t *body;
	size_t len;
};

struct pc_nri_wire {
	struct evbuffer *channels[PC_NRI_WIRE_RUNTIME];
};

struct pc_nri_wire pc_nri_wire_new(void);
void pc_nri_wire_clear(struct pc_nri_wire *wire);

/* Returns 1 with a frame, whose body the caller frees, or 0 until @input has more. */
int pc_nri_wire_read(struct pc_nri_wire *wire, struct evbuffer *input,
		     struct pc_nri_wire_frame *frame);
void pc_nri_wire_write(struct evbuffer *output, const struct pc_nri_wire_frame *frame);
