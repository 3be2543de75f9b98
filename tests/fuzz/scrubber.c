// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* An answer's body, in which a ~ ends a piece. It is scrubbed as it is, and as if it were gzip. */
#include "http/scrubber.h"

#include <event2/buffer.h>

#include "fuzz/fuzz.h"

#define VALUE "sk-abab/abab+c"
#define STAND_IN "sk-QRSTUVWXYZ0"

static void collect(const char *bytes, size_t len, void *buffer)
{
	REQUIRE(len);
	evbuffer_add(buffer, bytes, len);
}

/* Returns whether all of it could be read. */
static bool scrub(const char *coding, const char *data, size_t size, struct evbuffer *in,
		  struct evbuffer *out)
{
	__cleanup(pc_scrubber_clear) struct pc_scrubber scrubber = { 0 };

	pc_swapper_add_all_forms(&scrubber.swapper, VALUE, STAND_IN);
	REQUIRE(pc_scrubber_set_coding(&scrubber, coding));
	for (size_t at = 0, len; at < size; at += len + 1) {
		len = (const char *)(memchr(data + at, '~', size - at) ?: data + size) -
		      (data + at);
		evbuffer_add(in, data + at, len);
		if (!pc_scrubber_feed(&scrubber, data + at, len, collect, out))
			return false;
	}
	return pc_scrubber_finish(&scrubber, collect, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct evbuffer *in = pc_must(evbuffer_new()), *out = pc_must(evbuffer_new());
	__free char *text = pc_must(strndup((const char *)data, size));
	__free char *shown = pc_text_with_stand_in(text, VALUE, STAND_IN);

	REQUIRE(!shown || !strstr(shown, VALUE));
	REQUIRE(scrub("", (const char *)data, size, in, out));
	REQUIRE(evbuffer_get_length(in) == evbuffer_get_length(out));
	REQUIRE(evbuffer_search(out, VALUE, strlen(VALUE), NULL).pos < 0);
	scrub("gzip", (const char *)data, size, in, out);
	evbuffer_free(in);
	evbuffer_free(out);
	return 0;
}
