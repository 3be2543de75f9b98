// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/glob.h"

#include <string.h>

#include "base/text.h"

#define WORD_BITS 64

enum place_kind {
	ONE_BYTE,
	STAR,
	DEEP,
};

struct place {
	enum place_kind kind;
	bool takes[256];
};

/* Returns what follows the class that @at is within, or NULL if it is never closed. */
static const char *parse_class(const char *at, struct place *place)
{
	bool negated = *at == '!' || *at == '^';
	const char *first = at + negated, *end = *first ? strchr(first + 1, ']') : NULL;

	if (!end)
		return NULL;
	memset(place->takes, negated, sizeof(place->takes));
	for (at = first; at < end; at++) {
		int low = (uint8_t)*at;

		if (at[1] == '-' && at + 2 < end)
			at += 2;
		for (int byte = low; byte <= (uint8_t)*at; byte++)
			place->takes[byte] = !negated;
	}
	place->takes['/'] = false;
	return end + 1;
}

/* Returns what follows the place at @at. Two stars are deep only as a whole name before a slash. */
static const char *parse_place(const char *at, bool begins_name, struct place *place)
{
	const char *next = NULL;

	*place = (struct place){ ONE_BYTE };
	if (begins_name && pc_text_starts_with(at, "**/")) {
		place->kind = DEEP;
		place->takes['/'] = true;
		while (pc_text_starts_with(at, "**/"))
			at += strlen("**/");
		return at;
	}
	if (*at == '*' || *at == '?') {
		place->kind = *at == '*' ? STAR : ONE_BYTE;
		memset(place->takes, true, sizeof(place->takes));
		place->takes['/'] = false;
		return at + (*at == '*' ? strspn(at, "*") : 1);
	}
	if (*at == '[')
		next = parse_class(at + 1, place);
	if (next)
		return next;
	at += *at == '\\' && at[1];
	place->takes[(uint8_t)*at] = true;
	return at + 1;
}

/* What is below a match is covered anyway, so a final "**" goes. */
static char *trim(const char *pattern)
{
	char *copy = pc_path_tidy(pattern);
	size_t len = strlen(copy);

	if (!strcmp(copy, "."))
		*copy = 0;
	if (len > strlen("/**") && !strcmp(copy + len - strlen("/**"), "/**"))
		copy[len - strlen("/**")] = 0;
	return copy;
}

static void set_place(struct pc_glob *glob, int word, size_t index, const struct place *place)
{
	uint64_t bit = 1ULL << index;

	glob->star[word] |= place->kind == STAR ? bit : 0;
	glob->deep[word] |= place->kind == DEEP ? bit : 0;
	for (size_t byte = 0; byte < PC_COUNT(place->takes); byte++)
		glob->take[byte][word] |= place->takes[byte] ? bit : 0;
}

static int add_pattern(struct pc_glob *glob, size_t used[PC_GLOB_WORDS], const char *pattern)
{
	__free char *text = trim(pattern);
	__vec PC_VEC(struct place) places = { 0 };
	struct place place;
	int word = 0;

	for (const char *at = text; *at && places.len < WORD_BITS; pc_vec_push(&places, place))
		at = parse_place(at, at == text || at[-1] == '/', &place);
	if (!places.len || places.len == WORD_BITS)
		return pc_fail(EINVAL, "'%.80s' is not a usable pattern; use 1 to %d characters",
			       pattern, WORD_BITS - 1);
	while (word < PC_GLOB_WORDS && used[word] + places.len >= WORD_BITS)
		word++;
	if (word == PC_GLOB_WORDS)
		return pc_fail(
			E2BIG,
			"the patterns take more than about %d characters together; merge some",
			PC_GLOB_WORDS * WORD_BITS);
	for (size_t i = 0; i < places.len; i++)
		set_place(glob, word, used[word] + i, &places.items[i]);
	glob->start.at[word] |= pc_glob_enter(glob, word, 1ULL << used[word]);
	used[word] += places.len;
	glob->end[word] |= 1ULL << used[word]++;
	return 0;
}

static struct pc_glob_state state_after(const struct pc_glob *glob, const char *path)
{
	struct pc_glob_state state = glob->start;

	for (; *path; path++)
		pc_glob_feed(glob, &state, *path);
	return state;
}

int pc_glob_check(size_t used[PC_GLOB_WORDS], const char *pattern)
{
	__free struct pc_glob *glob = pc_alloc(sizeof(*glob));

	return add_pattern(glob, used, pattern);
}

int pc_glob_compile(const pc_strings *patterns, const char *prefix, struct pc_glob **glob)
{
	__free struct pc_glob *compiled = pc_alloc(sizeof(*compiled));
	size_t used[PC_GLOB_WORDS] = { 0 };

	pc_vec_each(pattern, patterns)
		PC_TRY(add_pattern(compiled, used, *pattern));
	if (*prefix) {
		compiled->start = state_after(compiled, prefix);
		pc_glob_feed(compiled, &compiled->start, '/');
	}
	*glob = pc_take(compiled);
	return 0;
}

bool pc_glob_covers(const struct pc_glob *glob, const char *path)
{
	struct pc_glob_state state = state_after(glob, path);

	return pc_glob_matched(glob, &state);
}

bool pc_glob_literal(const char *pattern, pc_strings *paths)
{
	__free char *path = trim(pattern);
	char *out = path;

	for (const char *at = path; *at; at++) {
		if (strchr("*?[", *at))
			return false;
		at += *at == '\\' && at[1];
		*out++ = *at;
	}
	*out = 0;
	pc_vec_push(paths, pc_take(path));
	return true;
}

bool pc_glob_leads_through(const struct pc_glob *glob, const char *path)
{
	struct pc_glob_state state = state_after(glob, path);
	uint64_t alive = 0;

	pc_glob_feed(glob, &state, '/');
	for (int i = 0; i < PC_GLOB_WORDS; i++)
		alive |= state.at[i];
	return alive || state.covered;
}
