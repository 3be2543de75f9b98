// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/json.h"
#include "events/packed_text.h"
#include "fuzz/fuzz.h"

/* A line of a bundle. Packed fields read it as jansson does, and write it as jansson would. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = pc_must(strndup((const char *)data, size)), *wanted = NULL;
	json_auto_t *object = json_loads(text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
	__vec pc_buffer fields = { 0 }, out = { 0 };
	json_auto_t *unpacked = NULL;

	REQUIRE(pc_packed_read(text, &fields, NULL) == (object != NULL));
	if (json_is_object(object)) {
		unpacked = pc_packed_to_json(pc_packed_in(&fields));
		wanted = pc_json_dump(object);
		pc_packed_write(pc_packed_in(&fields), &out);
		REQUIRE(json_equal(unpacked, object) && !strcmp(pc_buffer_text(&out), wanted + 1));
	}
	out.len = 0;
	pc_packed_read_exactly(text, &fields);
	pc_packed_write(pc_packed_in(&fields), &out);
	REQUIRE(!strcmp(pc_buffer_text(&out), text + !!*text));
	return 0;
}
