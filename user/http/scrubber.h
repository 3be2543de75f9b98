/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Taking credentials out of an answer's body, which may be compressed. */
#pragma once

#include "http/swapper.h"

struct pc_recoder;

/* It starts out zeroed. Fill its swapper before the first use. */
struct pc_scrubber {
	struct pc_swapper swapper;
	struct pc_recoder
		*recoder; /* NULL unless the body is compressed; then its length changes */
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
