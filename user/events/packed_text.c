// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Most of an event is short keys with plain strings, numbers and null. Those are copied here, in a
 * tenth of jansson's time, and all else is jansson's to write and read.
 */
#include "events/packed_text.h"

#include "base/text.h"

#define MEMBERS_MAX 64
#define DIGITS_MAX 18 /* that always fit */

static void write_other_string(const char *bytes, size_t len, pc_buffer *out)
{
	json_auto_t *string = pc_text_json(bytes, len);
	__free char *text = pc_json_dump(string);

	pc_buffer_add_text(out, text);
}

static inline void write_quoted(const char *bytes, size_t len, pc_buffer *out)
{
	char *at = pc_buffer_extend(out, len + 2);

	at[0] = at[len + 1] = '"';
	memcpy(at + 1, bytes, len);
}

void pc_packed_write_string(const char *text, pc_buffer *out)
{
	size_t len = strlen(text);

	if (pc_is_plain(text, len))
		write_quoted(text, len, out);
	else
		write_other_string(text, len, out);
}

static inline void write_value(const struct pc_value *member, pc_buffer *out)
{
	if (member->kind == PC_VALUE_PLAIN)
		write_quoted(member->value, member->len, out);
	else if (member->kind == PC_VALUE_INTEGER)
		pc_buffer_add_number(out, pc_value_number(member));
	else if (member->kind == PC_VALUE_STRING)
		write_other_string(member->value, member->len, out);
	else if (member->kind == PC_VALUE_JSON)
		pc_buffer_add(out, member->value, member->len);
	else
		pc_buffer_add_text(out, member->kind == PC_VALUE_NULL ? "null" :
					member->kind == PC_VALUE_TRUE ? "true" :
									"false");
}

void pc_packed_write(struct pc_packed fields, pc_buffer *out)
{
	size_t start = out->len;
	struct pc_value member;

	while (pc_packed_next(&fields, &member)) {
		if (member.kind == PC_VALUE_VERBATIM) {
			pc_buffer_add_text(out, member.value + !!member.len);
			return;
		}
		write_quoted(member.key, member.key_len, out);
		*pc_buffer_extend(out, 1) = ':';
		write_value(&member, out);
		*pc_buffer_extend(out, 1) = ',';
	}
	out->len -= out->len > start;
	*pc_buffer_extend(out, 1) = '}';
}

/* Returns what follows the plain string that @at begins with, or NULL if it begins with none. */
static const char *read_plain(const char *at, const char **text, uint32_t *len)
{
	if (*at != '"')
		return NULL;
	for (*text = ++at; pc_is_plain_byte(*at);)
		at++;
	*len = at - *text;
	return *at == '"' ? at + 1 : NULL;
}

/* The same for a number that is whole and has no sign. */
static const char *read_digits(const char *at, int64_t *number)
{
	const char *start = at;

	for (*number = 0; *at >= '0' && *at <= '9' && at - start < DIGITS_MAX; at++)
		*number = *number * 10 + (*at - '0');
	return at > start && (*start != '0' || at == start + 1) && (*at == ',' || *at == '}') ?
		       at :
		       NULL;
}

static const char *read_other(const char *at, const struct pc_value *member, pc_buffer *fields)
{
	__free char *key = pc_must(strndup(member->key, member->key_len));
	json_error_t error;
	json_auto_t *value = json_loads(at,
					JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL |
						JSON_REJECT_DUPLICATES,
					&error);

	pc_pack_value(fields, key, value);
	return value ? at + error.position : NULL;
}

/* Packs @member with the value that @at begins with, and returns what follows that, or NULL. */
static const char *read_value(const char *at, struct pc_value member, pc_buffer *fields)
{
	static const char *const words[] = { [PC_VALUE_NULL] = "null", "false", "true" };
	const char *end;
	int64_t number;

	if ((end = read_plain(at, &member.value, &member.len))) {
		member.kind = PC_VALUE_PLAIN;
	} else if ((end = read_digits(at, &number))) {
		member = (struct pc_value){ PC_VALUE_INTEGER, member.key, (const char *)&number,
					    member.key_len, sizeof(number) };
	} else {
		member.kind = *at == 't' ? PC_VALUE_TRUE :
			      *at == 'f' ? PC_VALUE_FALSE :
					   PC_VALUE_NULL;
		if (!pc_text_starts_with(at, words[member.kind]))
			return read_other(at, &member, fields);
		member.value = "";
		member.len = 0;
		end = at + strlen(words[member.kind]);
	}
	pc_pack_member(fields, &member);
	return end;
}

static bool repeats_key(const struct pc_value *members, size_t last)
{
	for (size_t i = 0; i < last; i++)
		if (members[i].key_len == members[last].key_len &&
		    *members[i].key == *members[last].key &&
		    !memcmp(members[i].key, members[last].key, members[i].key_len))
			return true;
	return false;
}

/* Returns whether @at is an object as pc_packed_write gives them. */
static bool read_own_form(const char *at, pc_buffer *fields)
{
	struct pc_value members[MEMBERS_MAX];

	for (size_t i = 0; i < MEMBERS_MAX && *at == (i ? ',' : '{'); i++) {
		at = read_plain(at + 1, &members[i].key, &members[i].key_len);
		if (!at || *at != ':' || !members[i].key_len ||
		    members[i].key_len > PC_VALUE_KEY_MAX || repeats_key(members, i))
			return false;
		at = read_value(
			at + 1,
			(struct pc_value){ .key = members[i].key, .key_len = members[i].key_len },
			fields);
		if (!at || *at == '}')
			return at && !at[1];
	}
	return false;
}

bool pc_packed_read(const char *text, pc_buffer *fields, json_error_t *error)
{
	json_auto_t *object = NULL;

	fields->len = 0;
	if (read_own_form(text, fields))
		return true;
	fields->len = 0;
	object = json_loads(text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, error);
	pc_pack_object(fields, object);
	return object != NULL;
}

void pc_packed_read_exactly(const char *text, pc_buffer *fields)
{
	__vec pc_buffer again = { 0 };
	json_auto_t *object = NULL;

	pc_packed_read(text, fields, NULL);
	pc_buffer_add_text(&again, "{");
	pc_packed_write(pc_packed_in(fields), &again);
	if (!strcmp(pc_buffer_text(&again), text))
		return;
	object = json_loads(text, JSON_ALLOW_NUL, NULL);
	pc_pack_verbatim(fields, text, object);
}
