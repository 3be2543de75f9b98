/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Changing one value in the text of a JSON object. An OCI spec cannot be read and written whole:
 * jansson cannot hold the unsigned 64-bit numbers that its limits and system call filters have.
 */
#pragma once

#include "base/json.h"

struct pc_json_span {
	size_t start, end;
};

/*
 * Looks in the object at @at. Without that key, the span is empty, just inside the opening brace.
 */
bool pc_json_span_find(const char *text, size_t at, const char *name, struct pc_json_span *span);

/* That of an empty span is null. */
json_t *pc_json_span_value(const char *text, struct pc_json_span span);

void pc_json_span_replace(char **text, struct pc_json_span span, const char *name,
			  const json_t *value);
