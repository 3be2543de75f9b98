// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Whatever either side sends, the server gets well-formed requests: those that were allowed. */
#include <llhttp.h>

#include "fuzz/fuzz.h"
#include "fuzz/support/framing.h"

static int on_path(llhttp_t *parser, const char *path, size_t len)
{
	REQUIRE(pc_fuzz_take_allowed(path, len));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const llhttp_settings_t callbacks = { .on_url = on_path };
	struct evbuffer *arrived = pc_fuzz_phase(&pc_http1, data, size)->arrived;
	size_t len = evbuffer_get_length(arrived);
	enum llhttp_errno error;
	llhttp_t server;

	if (!len)
		return 0;
	llhttp_init(&server, HTTP_REQUEST, &callbacks);
	error = llhttp_execute(&server, (const char *)evbuffer_pullup(arrived, -1), len);
	REQUIRE(error == HPE_OK || error == HPE_PAUSED_UPGRADE);
	return 0;
}
