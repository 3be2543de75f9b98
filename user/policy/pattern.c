// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/pattern.h"

#include <fnmatch.h>
#include <string.h>

/* A bracket that is never closed stands for itself. */
static size_t token_length(const char *pattern)
{
	const char *members, *end;

	if (*pattern != '[')
		return *pattern == '*' ? strspn(pattern, "*") : 1;
	members = pattern + 1 + (pattern[1] == '!' || pattern[1] == '^');
	end = *members ? strchr(members + 1, ']') : NULL;
	return end ? end + 1 - pattern : 1;
}

static bool takes(const char *token, char byte)
{
	if (*token == '*' || *token == '?')
		return byte != '/' || token[1];
	if (!token[1])
		return byte == *token;
	return !fnmatch(token, (char[]){ byte, 0 }, FNM_PATHNAME | FNM_NOESCAPE);
}

/* @reached[n] says that the tokens so far can match the first n bytes. */
static void advance(const char *token, const char *text, size_t len, bool *reached)
{
	if (*token == '*') {
		for (size_t n = 0; n < len; n++)
			reached[n + 1] |= reached[n] && takes(token, text[n]);
		return;
	}
	for (size_t n = len; n > 0; n--)
		reached[n] = reached[n - 1] && takes(token, text[n - 1]);
	reached[0] = false;
}

bool pc_pattern_matches(const char *pattern, const char *text)
{
	size_t len = strlen(text);
	__free bool *reached = pc_alloc(len + 1);

	reached[0] = true;
	while (*pattern) {
		__free char *token = pc_must(strndup(pattern, token_length(pattern)));

		advance(token, text, len, reached);
		pattern += strlen(token);
	}
	return reached[len];
}

bool pc_pattern_matches_value(const char *pattern, const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) &&
	       pc_pattern_matches(pattern, text);
}

bool pc_patterns_match(json_t *patterns, const json_t *values)
{
	const char *key;
	json_t *pattern;

	json_object_foreach(patterns, key, pattern)
		if (!pc_pattern_matches_value(json_string_value(pattern),
					      json_object_get(values, key)))
			return false;
	return true;
}
