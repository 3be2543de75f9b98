// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/text.h"

#include <ctype.h>
#include <resolv.h>
#include <sha2.h>
#include <string.h>

static const char replacement[] = "\xef\xbf\xbd";

/* Returns the length of the character at @bytes, or 0 if there is no valid one. */
static size_t utf8_decode(const char *bytes, size_t len, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *b = (const uint8_t *)bytes;
	size_t size;

	*code = b[0];
	if (b[0] < 0x80)
		return 1;
	size = __builtin_clz(~((uint32_t)b[0] << 24));
	if (size < 2 || size > 4 || size > len)
		return 0;
	*code &= 0x7f >> size;
	for (size_t i = 1; i < size; i++) {
		if ((b[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (b[i] & 0x3f);
	}
	if (*code < least[size] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return size;
}

static bool is_shown_as_is(uint32_t code)
{
	return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) && code != 0x61c &&
	       !(code >= 0x200b && code <= 0x200f) && !(code >= 0x2028 && code <= 0x202e) &&
	       !(code >= 0x2060 && code <= 0x2069) && code != 0xfeff &&
	       !(code >= 0xe0000 && code <= 0xe007f);
}

char *pc_text_escape(const char *bytes, size_t len)
{
	char *text = pc_must(malloc(4 * len + 1)), *out = text;
	size_t at = 0;

	while (at < len && bytes[at] >= ' ' && bytes[at] <= '~')
		*out++ = bytes[at++];
	while (at < len) {
		uint32_t code;
		size_t size = utf8_decode(bytes + at, len - at, &code);

		if (size && is_shown_as_is(code)) {
			out = mempcpy(out, bytes + at, size);
			at += size;
		} else {
			out += sprintf(out, "\\x%02x", (uint8_t)bytes[at++]);
		}
	}
	*out = 0;
	return text;
}

bool pc_text_is_utf8(const char *bytes, size_t len)
{
	uint32_t code;

	for (size_t at = 0, size; at < len; at += size) {
		size = utf8_decode(bytes + at, len - at, &code);
		if (!size)
			return false;
	}
	return true;
}

json_t *pc_text_json(const char *bytes, size_t len)
{
	__free char *text = NULL;
	char *out;

	if (pc_text_is_utf8(bytes, len))
		return json_stringn_nocheck(bytes, len);
	out = text = pc_alloc(3 * len);
	for (size_t at = 0; at < len;) {
		uint32_t code;
		size_t size = utf8_decode(bytes + at, len - at, &code);

		out = size ? mempcpy(out, bytes + at, size) : mempcpy(out, replacement, 3);
		at += size ?: 1;
	}
	return json_stringn_nocheck(text, out - text);
}

static json_t *hex_json(const char *bytes, size_t len)
{
	__free char *hex = pc_alloc(2 * len + 1);

	for (size_t i = 0; i < len; i++)
		sprintf(hex + 2 * i, "%02x", (uint8_t)bytes[i]);
	return json_string_nocheck(hex);
}

static void set_hex(json_t *object, const char *key, json_t *hex)
{
	__free char *hex_key = pc_format("%s_hex", key);

	json_object_set_new(object, hex_key, hex);
}

void pc_text_set(json_t *object, const char *key, const char *bytes, size_t len)
{
	json_object_set_new_nocheck(object, key, pc_text_json(bytes, len));
	if (!pc_text_is_utf8(bytes, len))
		set_hex(object, key, hex_json(bytes, len));
}

static json_t *list_of(const char *bytes, size_t len, json_t *(*convert)(const char *, size_t))
{
	json_t *list = json_array();

	for (size_t at = 0, size; at < len; at += size + 1) {
		size = strnlen(bytes + at, len - at);
		json_array_append_new(list, convert(bytes + at, size));
	}
	return list;
}

void pc_text_set_list(json_t *object, const char *key, const char *bytes, size_t len)
{
	json_object_set_new(object, key, list_of(bytes, len, pc_text_json));
	if (!pc_text_is_utf8(bytes, len))
		set_hex(object, key, list_of(bytes, len, hex_json));
}

/* The caller frees them. They are followed by a NUL. */
static char *exact_bytes(const json_t *text, const json_t *hex, size_t *len)
{
	char *bytes;

	*len = hex ? json_string_length(hex) / 2 : json_string_length(text);
	bytes = pc_alloc(*len + 1);
	if (!hex)
		return memcpy(bytes, json_string_value(text) ?: "", *len);
	for (size_t i = 0; i < *len; i++) {
		const char *digits = json_string_value(hex) + 2 * i;

		bytes[i] = (char)strtoul((char[]){ digits[0], digits[1], 0 }, NULL, 16);
	}
	return bytes;
}

static char *escape_exact(const json_t *text, const json_t *hex)
{
	size_t len = json_string_length(text);
	__free char *bytes = hex ? exact_bytes(text, hex, &len) : NULL;

	return pc_text_escape(bytes ?: json_string_value(text), len);
}

/* Only a text with U+FFFD in it can have other bytes, and it is rare. */
static const json_t *hex_of(const json_t *object, const char *key, const json_t *text)
{
	__free char *hex_key = NULL;

	if (json_is_string(text) &&
	    !memchr(json_string_value(text), *replacement, json_string_length(text)))
		return NULL;
	hex_key = pc_alloc(strlen(key) + sizeof("_hex"));
	memcpy(stpcpy(hex_key, key), "_hex", sizeof("_hex"));
	return json_object_get(object, hex_key);
}

char *pc_text_exact(const json_t *object, const char *key)
{
	const json_t *text = json_object_get(object, key);

	return exact_bytes(text, hex_of(object, key, text), &(size_t){ 0 });
}

char *pc_text_get(const json_t *object, const char *key)
{
	const json_t *text = json_object_get(object, key);

	return escape_exact(text, hex_of(object, key, text));
}

char *pc_text_get_item(const json_t *object, const char *key, size_t index)
{
	const json_t *text = json_array_get(json_object_get(object, key), index);

	return escape_exact(text, json_array_get(hex_of(object, key, text), index));
}

#define BLANK_MAX 3 /* bytes */

/* The length of the blank at the start of @text, or 0. */
static size_t blank_at(const char *text)
{
	static const char *const wide[] = { "\xc2\xa0", "\xef\xbb\xbf", "\xe2\x80\x8b" };

	for (size_t i = 0; i < PC_COUNT(wide); i++)
		if (text[0] == wide[i][0] && pc_text_starts_with(text, wide[i]))
			return strlen(wide[i]);
	return isspace((uint8_t)*text) ? 1 : 0;
}

char *pc_text_trim(char *text)
{
	char *end;

	while (blank_at(text))
		text += blank_at(text);
	end = text + strlen(text);
	for (char *at = end; at > text && end - at < BLANK_MAX;)
		if (at--, blank_at(at) == (size_t)(end - at))
			end = at;
	*end = 0;
	return text;
}

void pc_text_append(char **text, const char *separator, const char *more)
{
	__free char *start = *text;

	*text = start && *start ? pc_format("%s%s%s", start, separator, more) : pc_strdup(more);
}

char *pc_text_replace(const char *text, const char *old, const char *new)
{
	char *copy = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&copy, &len));

	for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
		fprintf(out, "%.*s%s", (int)(found - text), text, new);
	fputs(text, out);
	fclose(out);
	return pc_must(copy);
}

char *pc_text_percent_decode(const char *text)
{
	char *copy = pc_strdup(text), *out = copy;

	for (; *text; text++) {
		bool is_escape =
			*text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
		char byte =
			(char)(is_escape ? strtol((char[]){ text[1], text[2], 0 }, NULL, 16) : 0);

		*out++ = (char)(byte ?: *text);
		text += byte ? 2 : 0;
	}
	*out = 0;
	return copy;
}

char *pc_text_to_base64(const char *text)
{
	size_t room = strlen(text) / 3 * 4 + 5;
	char *code = pc_alloc(room);

	b64_ntop((const uint8_t *)text, strlen(text), code, room);
	return code;
}

char *pc_text_from_base64(const char *code)
{
	__free char *text = pc_alloc(strlen(code) + 1);
	int len = b64_pton(code, (uint8_t *)text, strlen(code));

	return len >= 0 && strlen(text) == (size_t)len ? pc_take(text) : NULL;
}

int pc_text_choice(const char *word, const char *const *choices)
{
	for (int i = 0; choices[i]; i++)
		if (*word == *choices[i] && !strcmp(word, choices[i]))
			return i;
	return -1;
}

uint32_t pc_text_digest(const char *text)
{
	char hex[SHA256_DIGEST_STRING_LENGTH];

	SHA256Data((const uint8_t *)text, strlen(text), hex);
	hex[2 * sizeof(uint32_t)] = 0;
	return strtoul(hex, NULL, 16);
}

bool pc_text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool pc_path_is_within(const char *path, const char *directory)
{
	size_t len = strcmp(directory, "/") ? strlen(directory) : 0;

	return !strncmp(path, directory, len) && (!path[len] || path[len] == '/');
}

char *pc_path_tidy(const char *path)
{
	char *tidy = pc_alloc(strlen(path) + 2), *out = tidy;

	for (size_t len; *path; path += len + (path[len] == '/')) {
		len = strcspn(path, "/");
		if (len && (len > 1 || *path != '.'))
			out += sprintf(out, "%s%.*s", out > tidy ? "/" : "", (int)len, path);
	}
	*tidy = *tidy ?: '.';
	return tidy;
}

bool pc_text_number(const char *text, uint64_t max, uint64_t *number)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (!isdigit((uint8_t)*text) || *end || errno || value > max)
		return false;
	*number = value;
	return true;
}

struct unit {
	const char *name;
	double factor;
};

static bool read_quantity(const char *text, const struct unit *units, uint64_t *result)
{
	size_t digits = strspn(text, "0123456789.");
	char *end;
	double value = strtod(text, &end);

	if (!digits || end != text + digits)
		return false;
	end += strspn(end, " ");
	for (; units->name; units++) {
		if (!strcasecmp(end, units->name) && value * units->factor < 0x1p62) {
			*result = (uint64_t)(value * units->factor);
			return true;
		}
	}
	return false;
}

int pc_text_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	   { "B", 1 },	      { "kB", 1e3 },	 { "MB", 1e6 },
		{ "GB", 1e9 },	   { "TB", 1e12 },    { "KiB", 0x1p10 }, { "MiB", 0x1p20 },
		{ "GiB", 0x1p30 }, { "TiB", 0x1p40 }, { NULL },
	};

	if (!read_quantity(text, units, bytes))
		return pc_fail(EINVAL, "'%.80s' is not a size; write one like 4096, 500kB or 10MiB",
			       text);
	return 0;
}

int pc_text_duration(const char *text, uint64_t *seconds)
{
	static const struct unit units[] = {
		{ "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 }, { NULL },
	};
	uint64_t value;

	if (!read_quantity(text, units, &value) || value > UINT32_MAX)
		return pc_fail(EINVAL,
			       "'%.80s' is not a duration; write one like 30s, 10m, 2h or 7d",
			       text);
	*seconds = value;
	return 0;
}

char *pc_text_random(void)
{
	unsigned long long bits[2];

	arc4random_buf(bits, sizeof(bits));
	return pc_format("%016llx%016llx", bits[0], bits[1]);
}

bool pc_text_is_id(const char *text)
{
	return strlen(text) == 16 && strspn(text, "0123456789abcdef") == 16;
}
