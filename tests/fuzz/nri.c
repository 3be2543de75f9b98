// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Whatever a runtime sends gets the same answers, however it is cut up on its way. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "kubernetes/nri_plugin.h"

static void answer(const struct pc_nri_notice *notice, void *plugin)
{
	if (!json_is_object(json_object_get(notice->pod, "labels")))
		abort();
	if (notice->event == PC_NRI_STARTING)
		pc_nri_plugin_answer(plugin, notice->stream, notice->container);
}

static struct evbuffer *converse(const uint8_t *data, size_t size, size_t step)
{
	struct pc_nri_plugin plugin = { answer, &plugin, pc_must(evbuffer_new()) };
	struct evbuffer *input = pc_must(evbuffer_new());
	int result = 0;

	pc_nri_plugin_begin(&plugin);
	for (size_t at = 0; !result && at < size; at += step) {
		evbuffer_add(input, data + at, size - at < step ? size - at : step);
		result = pc_nri_plugin_read(&plugin, input);
	}
	evbuffer_free(input);
	pc_nri_plugin_clear(&plugin);
	return plugin.output;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct evbuffer *whole = converse(data, size, size),
			*cut = converse(data, size, 1 + size % 13);
	size_t len = evbuffer_get_length(whole);

	if (len != evbuffer_get_length(cut) ||
	    memcmp(evbuffer_pullup(whole, -1), evbuffer_pullup(cut, -1), len) != 0)
		abort();
	evbuffer_free(whole);
	evbuffer_free(cut);
	return 0;
}
