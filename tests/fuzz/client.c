// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* TLS and HTTP: where segments end makes no difference, and a literal is what libc says it is. */
#include "base/address.h"
#include "fuzz/fuzz.h"
#include "unit/parsers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = pc_must(strndup((const char *)data, pc_min(size, PC_NAME_MAX)));
	struct pc_addr ours, libcs;

	for (int proxy = 0; proxy < 2; proxy++) {
		__free char *whole = pc_test_read_client(data, size, size + 1, proxy);
		__free char *bytewise = pc_test_read_client(data, size, 1, proxy);
		__free char *pieces = pc_test_read_client(data, size, 7, proxy);

		REQUIRE(!strcmp(whole, bytewise) && !strcmp(whole, pieces));
	}
	if (pc_test_literal(text, &ours))
		REQUIRE(pc_addr_parse(text, &libcs) && pc_addr_equal(&ours, &libcs));
	return 0;
}
