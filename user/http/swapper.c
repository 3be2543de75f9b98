// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "http/swapper.h"

#include <string.h>

#include "base/text.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define BASE64 ALPHANUMERIC "+/"
#define CODE_END 10 /* the shortest value makes as many characters */
#define UNRESERVED ALPHANUMERIC "-._~"
#define TOKEN UNRESERVED "+/=%\\"

void pc_swapper_clear(struct pc_swapper *s)
{
	pc_vec_each(swap, &s->swaps) {
		free(swap->from);
		free(swap->to);
	}
	free(s->swaps.items);
	free(s->tail);
	*s = (struct pc_swapper){ 0 };
}

static char *resized(const char *text, size_t len)
{
	char *copy = memset(pc_alloc(len + 1), 'x', len);

	return memcpy(copy, text, strnlen(text, len));
}

void pc_swapper_add(struct pc_swapper *s, const char *from, const char *to)
{
	struct pc_swap swap = { .len = strlen(from) };

	pc_vec_each(other, &s->swaps)
		if (!strcmp(other->from, from))
			return;
	swap.from = pc_strdup(from);
	swap.to = resized(to, swap.len);
	swap.is_plain = strspn(from, TOKEN) == swap.len;
	while (swap.common < swap.len && swap.from[swap.common] == swap.to[swap.common])
		swap.common++;
	pc_vec_push(&s->swaps, swap);
}

static char *escape(const char *text, const char *set, bool is_spared, const char *start,
		    bool is_upper)
{
	char *escaped = pc_alloc((strlen(start) + 2) * strlen(text) + 1), *out = escaped;

	for (; *text; text++) {
		if (!!strchr(set, *text) == is_spared)
			*out++ = *text;
		else
			out += sprintf(out, is_upper ? "%s%02X" : "%s%02x", start, (uint8_t)*text);
	}
	return escaped;
}

/* Appends @text, and then each way in which it is commonly escaped. */
static void list_spellings(const char *text, pc_strings *spellings)
{
	static const char *const spared[] = { UNRESERVED, UNRESERVED "/", UNRESERVED "!*'()" };
	/* For fear of HTML, the JSON of Go, Gson and .NET has these escaped. */
	static const char *const feared[] = { "<>&", "<>&'=", "<>&'+`" };
	json_auto_t *string = json_string(text);
	__free char *quoted = pc_must(json_dumps(string, JSON_ENCODE_ANY));

	pc_vec_push(spellings, pc_strdup(text));
	quoted[strlen(quoted) - 1] = 0;
	pc_vec_push(spellings, pc_strdup(quoted + 1));
	pc_vec_push(spellings, pc_text_replace(quoted + 1, "/", "\\/"));
	for (size_t i = 0; i < 2 * PC_COUNT(spared); i++)
		pc_vec_push(spellings, escape(text, spared[i / 2], true, "%", i % 2));
	for (size_t i = 0; i < 2 * PC_COUNT(feared); i++)
		pc_vec_push(spellings, escape(quoted + 1, feared[i / 2], false, "\\u00", i % 2));
}

/* Those characters of its base64 that depend on nothing else, with @offset bytes before it. */
static char *base64_core(const char *text, size_t offset, bool is_for_url)
{
	__free char *padded = pc_format("%.*s%s", (int)offset, "..", text);
	__free char *code = pc_text_to_base64(padded);

	code[strlen(padded) * 4 / 3] = 0;
	for (char *c = code; is_for_url && (c = strpbrk(c, "+/"));)
		*c = *c == '+' ? '-' : '_';
	return pc_strdup(code + (offset * 4 + 2) / 3);
}

void pc_swapper_add_all_forms(struct pc_swapper *s, const char *value, const char *stand_in)
{
	__free char *fitted = resized(stand_in, strlen(value));
	__strings pc_strings spellings = { 0 };

	list_spellings(value, &spellings);
	pc_vec_each(spelling, &spellings)
		pc_swapper_add(s, *spelling, fitted);
	for (size_t i = 0; i < 6; i++) {
		__free char *from = base64_core(value, i / 2, i % 2);
		__free char *to = base64_core(fitted, i / 2, i % 2);

		pc_swapper_add(s, from, to);
	}
}

bool pc_swapper_apply(struct pc_swapper *s, char *bytes, size_t len)
{
	bool any = false;

	pc_vec_each(swap, &s->swaps) {
		for (char *at = bytes;
		     len && (at = memmem(at, bytes + len - at, swap->from, swap->len));
		     at += swap->len) {
			memcpy(at, swap->to, swap->len);
			s->found = swap;
			any = true;
		}
	}
	return any;
}

void pc_swapper_add_code(struct pc_swapper *s, const char *code, const char *with_stand_in)
{
	__free char *swapped = pc_must(strndup(code, strcspn(code, "=")));
	size_t len = strlen(swapped);

	pc_swapper_apply(s, swapped, len);
	if (len >= CODE_END && strlen(code) == strlen(with_stand_in))
		pc_swapper_add(s, swapped + len - CODE_END, with_stand_in + len - CODE_END);
}

static bool could_have(const struct pc_swap *swap, char c)
{
	return c >= ' ' && c <= '~' && (!swap->is_plain || strchr(TOKEN, c));
}

/* How many of the last bytes could be the start of a match, for all that the session knows. */
static size_t overlap(const struct pc_swap *swap, const char *bytes, size_t len)
{
	size_t most = len < swap->len ? len : swap->len - 1, count = 0;

	while (count < most && could_have(swap, bytes[len - 1 - count]))
		count++;
	while (count && memcmp(bytes + len - count, swap->to,
			       count < swap->common ? count : swap->common) != 0)
		count--;
	return count;
}

void pc_swapper_feed(struct pc_swapper *s, const char *bytes, size_t len, pc_sink *sink,
		     void *context)
{
	size_t total = s->tail_len + len, kept = 0, end = total;
	__free char *all = pc_must(realloc(s->tail, total + 1));

	memcpy(all + s->tail_len, bytes, len);
	pc_swapper_apply(s, all, total);
	pc_vec_each(swap, &s->swaps) {
		size_t count = overlap(swap, all, total);

		kept = count > kept ? count : kept;
		if (count > swap->common && total - count + swap->common < end)
			end = total - count + swap->common;
	}
	end = end < s->tail_sent ? s->tail_sent : end;
	if (sink && end > s->tail_sent)
		sink(all + s->tail_sent, end - s->tail_sent, context);
	s->tail = memcpy(pc_alloc(kept + 1), all + total - kept, kept);
	s->tail_len = kept;
	s->tail_sent = end - (total - kept);
}

void pc_swapper_finish(struct pc_swapper *s, pc_sink *sink, void *context)
{
	if (s->tail_len > s->tail_sent)
		sink(s->tail + s->tail_sent, s->tail_len - s->tail_sent, context);
	s->tail_len = s->tail_sent = 0;
}

static void replace_in(char **text, const char *old, const char *new)
{
	__free char *before = *text;

	*text = pc_text_replace(before, old, new);
}

/* npm and Docker keep USER:PASSWORD so. */
static void replace_in_base64(char **text, const char *value, const char *stand_in)
{
	__free char *original = pc_strdup(*text);
	size_t len;

	for (const char *at = original; *(at += strcspn(at, BASE64)); at += len) {
		__free char *code = NULL, *plain = NULL, *changed = NULL;

		len = strspn(at, BASE64);
		len += strspn(at + len, "=");
		code = pc_must(strndup(at, len));
		plain = pc_text_from_base64(code);
		if (!plain || !strstr(plain, value))
			continue;
		replace_in(&plain, value, stand_in);
		changed = pc_text_to_base64(plain);
		replace_in(text, code, changed);
	}
}

char *pc_text_with_stand_in(const char *text, const char *value, const char *stand_in)
{
	__strings pc_strings from = { 0 }, to = { 0 };
	__swapper struct pc_swapper left = { 0 };
	__free char *copy = pc_strdup(text), *decoded = NULL;

	list_spellings(value, &from);
	list_spellings(stand_in, &to);
	for (size_t i = 0; i < from.len; i++)
		replace_in(&copy, from.items[i], to.items[i]);
	replace_in_base64(&copy, value, stand_in);
	pc_swapper_add_all_forms(&left, value, stand_in);
	decoded = pc_text_percent_decode(copy);
	return strstr(decoded, value) || pc_swapper_apply(&left, copy, strlen(copy)) ?
		       NULL :
		       pc_take(copy);
}
