/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Taking credentials out of an answer's body, which may be compressed. */
#pragma once

#include "http/swapper.h"

struct pc_recoder;

/* Where a stream has messages, no part of one that is whole may wait for the next. */
struct pc_messages {
	enum {
		PC_NO_MESSAGES,
		PC_WEBSOCKET_FRAMES,
		PC_GRPC_MESSAGES
	} kind;
	uint8_t head[10], head_len;
	uint64_t left; /* of the payload */
};

/* It starts out zeroed. Fill its swapper before the first use. */
struct pc_scrubber {
	struct pc_swapper swapper;
	struct pc_messages messages;
	struct pc_recoder *recoder; /* for a compressed body, whose length then changes */
};

void pc_scrubber_clear(struct pc_scrubber *scrubber);

static inline bool pc_scrubber_is_on(const struct pc_scrubber *scrubber)
{
	return scrubber->swapper.swaps.len;
}

/* Takes a Content-Encoding, and returns false if such a body could not be read. */
bool pc_scrubber_set_coding(struct pc_scrubber *scrubber, const char *coding);

/* These two return false if the body is not what its coding says. The rest must then be cut off. */
bool pc_scrubber_feed(struct pc_scrubber *scrubber, const char *bytes, size_t len, pc_sink *sink,
		      void *context);
bool pc_scrubber_finish(struct pc_scrubber *scrubber, pc_sink *sink, void *context);
