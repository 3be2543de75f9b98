// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/mask.h"
#include "fuzz/fuzz.h"

/* A command line. Masking never adds or removes a word. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_auto_t *lists = json_object();

	pc_mask_set_list(lists, "masked", (const char *)data, size, true);
	pc_mask_set_list(lists, "plain", (const char *)data, size, false);
	if (json_array_size(json_object_get(lists, "masked")) !=
	    json_array_size(json_object_get(lists, "plain")))
		abort();
	return 0;
}
