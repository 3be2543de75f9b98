// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/json_span.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

#define BLANKS " \t\r\n"
#define ONE_VALUE (JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL)

/* Reads the value at *@at, and moves past it and the blanks after it. */
static json_t *read_value(const char *text, size_t *at, size_t flags)
{
	json_error_t error;
	json_t *value = json_loads(text + *at, ONE_VALUE | flags, &error);

	if (value) {
		*at += error.position;
		*at += strspn(text + *at, BLANKS);
	}
	return value;
}

bool pc_json_span_find(const char *text, size_t at, const char *name, struct pc_json_span *span)
{
	at += strspn(text + at, BLANKS);
	if (text[at] != '{')
		return false;
	*span = (struct pc_json_span){ at + 1, at + 1 };
	do {
		json_auto_t *key = NULL, *value = NULL;
		size_t start;

		at++;
		key = read_value(text, &at, 0);
		if (!json_is_string(key) || text[at] != ':')
			return false;
		start = ++at;
		value = read_value(text, &at, JSON_DECODE_INT_AS_REAL);
		if (!value)
			return false;
		if (!strcasecmp(json_string_value(key), name)) /* as Go matches keys */
			*span = (struct pc_json_span){ start, at };
	} while (text[at] == ',');
	return text[at] == '}';
}

json_t *pc_json_span_value(const char *text, struct pc_json_span span)
{
	return span.start == span.end ?
		       json_null() :
		       json_loadb(text + span.start, span.end - span.start, ONE_VALUE, NULL);
}

void pc_json_span_replace(char **text, struct pc_json_span span, const char *name,
			  const json_t *value)
{
	__free char *old = *text, *dumped = pc_json_dump(value);
	__free char *entry = span.start == span.end ? pc_format("\"%s\":%s,", name, dumped) : NULL;

	*text = pc_format("%.*s%s%s", (int)span.start, old, entry ?: dumped, old + span.end);
}
