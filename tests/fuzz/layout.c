// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* METHOD TARGET DEPTH, under each layout of a volume. What it touches lies within the volume. */
#include "fuzz/fuzz.h"
#include "http/layouts.h"
#include "policy/url.h"

static void check_layout(enum pc_layout layout, const struct pc_layout_request *request)
{
	__effects pc_effects effects = { 0 };

	pc_layout_effects(layout, request, &effects);
	pc_vec_each(effect, &effects) {
		__free char *whole = pc_format("/%s/", effect->path);

		REQUIRE(!*effect->path ||
			!(strstr(whole, "/../") || strstr(whole, "/./") || strstr(whole, "//")));
		REQUIRE(effect->is_read || strcmp(request->method, "GET") != 0);
		pc_url_hash((__u64[]){ 1, 2 }, effect->path, &(struct pc_url_path){ 0 });
	}
	if (layout == PC_LAYOUT_PATH && !strcmp(request->method, "PUT"))
		REQUIRE(effects.len && (effects.items[0].flags & PC_URL_WRITES));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = pc_must(strndup((const char *)data, size));
	char *depth = text, *method = strsep(&depth, " "), *target = strsep(&depth, " "), *query;
	__cleanup(pc_head_clear) struct pc_head head = { 0 };
	__request_path struct pc_request_path path = { 0 };

	if (!target || pc_request_path_parse(target, &path))
		return 0;
	if (depth)
		pc_head_add(&head, "depth", depth);
	query = strchrnul(target, '?');
	for (enum pc_layout layout = PC_LAYOUT_PATH; layout <= PC_LAYOUT_OCI; layout++)
		check_layout(layout,
			     &(struct pc_layout_request){ method, path.text, query + !!*query,
							  path.is_directory, &head });
	return 0;
}
