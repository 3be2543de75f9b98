// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Whatever either side sends, the server gets only requests that were allowed. */
#include <nghttp2/nghttp2.h>

#include "fuzz/fuzz.h"
#include "fuzz/support/framing.h"

/* One that the client has reset in time is left out. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
		    void *unused)
{
	while (!strcmp((const char *)name, ":path") && !pc_fuzz_take_allowed(value, value_len))
		continue;
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct evbuffer *arrived = pc_fuzz_phase(&pc_http2, data, size)->arrived;
	size_t len = evbuffer_get_length(arrived);
	nghttp2_session_callbacks *calls;
	nghttp2_session *server;

	REQUIRE(!nghttp2_session_callbacks_new(&calls));
	nghttp2_session_callbacks_set_on_header_callback(calls, on_field);
	REQUIRE(!nghttp2_session_server_new(&server, calls, NULL));
	nghttp2_session_mem_recv(server, evbuffer_pullup(arrived, -1), len);
	nghttp2_session_del(server);
	nghttp2_session_callbacks_del(calls);
	return 0;
}
