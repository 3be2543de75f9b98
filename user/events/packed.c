// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/packed.h"

#include "base/text.h"

#define KIND_BITS 3
#define KEY_MAX (UINT8_MAX >> KIND_BITS)
#define HEAD_SIZE (1 + sizeof(uint32_t))
#define ID_DIGITS 16

static inline bool next(struct pc_packed *rest, struct pc_value *member)
{
	size_t size;

	if (rest->len < HEAD_SIZE)
		return false;
	member->kind = *rest->bytes & ((1 << KIND_BITS) - 1);
	member->key_len = (uint8_t)*rest->bytes >> KIND_BITS;
	memcpy(&member->len, rest->bytes + 1, sizeof(member->len));
	size = HEAD_SIZE + member->key_len + 1 + member->len + 1;
	if (size > rest->len)
		return false;
	member->key = rest->bytes + HEAD_SIZE;
	member->value = member->key + member->key_len + 1;
	rest->bytes += size;
	rest->len -= size;
	return true;
}

bool pc_packed_next(struct pc_packed *rest, struct pc_value *member)
{
	return next(rest, member);
}

struct pc_value pc_packed_get(struct pc_packed fields, const char *key)
{
	size_t len = strlen(key);
	struct pc_value member;

	while (next(&fields, &member))
		if (member.key_len == len && *member.key == *key && !memcmp(member.key, key, len))
			return member;
	return (struct pc_value){ PC_VALUE_NULL };
}

const char *pc_value_string(const struct pc_value *member)
{
	return member->kind == PC_VALUE_PLAIN || member->kind == PC_VALUE_STRING ? member->value :
										     NULL;
}

int64_t pc_value_number(const struct pc_value *member)
{
	int64_t number = 0;

	if (member->kind == PC_VALUE_INTEGER && member->len == sizeof(number))
		memcpy(&number, member->value, sizeof(number));
	return number;
}

uint64_t pc_value_id(const struct pc_value *member)
{
	return strtoull(pc_value_string(member) ?: "", NULL, 16);
}

const char *pc_packed_string(struct pc_packed fields, const char *key)
{
	struct pc_value member = pc_packed_get(fields, key);

	return pc_value_string(&member);
}

int64_t pc_packed_number(struct pc_packed fields, const char *key)
{
	struct pc_value member = pc_packed_get(fields, key);

	return pc_value_number(&member);
}

uint64_t pc_packed_id(struct pc_packed fields, const char *key)
{
	struct pc_value member = pc_packed_get(fields, key);

	return pc_value_id(&member);
}

bool pc_packed_has(struct pc_packed fields, const char *key)
{
	return pc_packed_get(fields, key).kind != PC_VALUE_NULL;
}

bool pc_packed_is(struct pc_packed fields, const char *key, const char *word)
{
	return !strcmp(pc_packed_string(fields, key) ?: "", word);
}

static bool is_plain(const char *bytes, size_t len)
{
	bool is_odd = false;

	for (size_t i = 0; i < len; i++)
		is_odd |= (uint8_t)(bytes[i] - ' ') > '~' - ' ' || bytes[i] == '"' || bytes[i] == '\\';
	return !is_odd;
}

/* Adds all but the value's bytes, and the NUL after them. */
static inline void begin(pc_buffer *fields, const char *key, enum pc_value_kind kind, uint32_t len)
{
	size_t key_len = strlen(key);
	char *at = pc_buffer_extend(fields, HEAD_SIZE + key_len + 1);

	*at = (char)(key_len << KIND_BITS | kind);
	memcpy(mempcpy(at + 1, &len, sizeof(len)), key, key_len + 1);
}

static void add(pc_buffer *fields, const char *key, enum pc_value_kind kind, const void *value,
		size_t len)
{
	begin(fields, key, kind, len);
	*(char *)mempcpy(pc_buffer_extend(fields, len + 1), value, len) = 0;
}

void pc_pack_null(pc_buffer *fields, const char *key)
{
	add(fields, key, PC_VALUE_NULL, "", 0);
}

void pc_pack_true(pc_buffer *fields, const char *key)
{
	add(fields, key, PC_VALUE_TRUE, "", 0);
}

void pc_pack_number(pc_buffer *fields, const char *key, int64_t number)
{
	add(fields, key, PC_VALUE_INTEGER, &number, sizeof(number));
}

void pc_pack_id(pc_buffer *fields, const char *key, uint64_t id)
{
	begin(fields, key, id ? PC_VALUE_PLAIN : PC_VALUE_NULL, id ? ID_DIGITS : 0);
	if (id)
		pc_buffer_add_digits(fields, id, 16, ID_DIGITS);
	pc_buffer_add(fields, "", 1);
}

void pc_pack_bytes(pc_buffer *fields, const char *key, const char *bytes, size_t len)
{
	json_auto_t *object = NULL;

	if (is_plain(bytes, len)) {
		add(fields, key, PC_VALUE_PLAIN, bytes, len);
		return;
	}
	object = json_object();
	pc_text_set(object, key, bytes, len);
	pc_pack_object(fields, object);
}

void pc_pack_text(pc_buffer *fields, const char *key, const char *text)
{
	size_t len = text ? strlen(text) : 0;
	json_auto_t *value = is_plain(text, len) ? NULL : pc_text_json(text, len);

	if (value)
		pc_pack_value(fields, key, value);
	else if (text)
		add(fields, key, PC_VALUE_PLAIN, text, len);
}

void pc_pack_value(pc_buffer *fields, const char *key, const json_t *value)
{
	const char *string = json_string_value(value);
	size_t len = json_string_length(value);
	__free char *text = NULL;

	if (string)
		add(fields, key, is_plain(string, len) ? PC_VALUE_PLAIN : PC_VALUE_STRING, string,
		    len);
	else if (json_is_integer(value))
		pc_pack_number(fields, key, json_integer_value(value));
	else if (json_is_null(value))
		pc_pack_null(fields, key);
	else if (json_is_boolean(value))
		add(fields, key, json_is_true(value) ? PC_VALUE_TRUE : PC_VALUE_FALSE, "", 0);
	else if (value && (text = pc_json_dump(value)))
		add(fields, key, PC_VALUE_JSON, text, strlen(text));
}

/* Returns whether all of their keys could be packed. */
static bool add_members(pc_buffer *fields, const json_t *object)
{
	bool is_whole = true;
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)object, key, value) {
		size_t len = strlen(key);

		if (len && len <= KEY_MAX && is_plain(key, len))
			pc_pack_value(fields, key, value);
		else
			is_whole = false;
	}
	return is_whole;
}

static void start_over(pc_buffer *fields, const char *text, const json_t *object)
{
	fields->len = 0;
	add(fields, "", PC_VALUE_VERBATIM, text, strlen(text));
	add_members(fields, object);
}

void pc_pack_object(pc_buffer *fields, const json_t *object)
{
	__free char *text = add_members(fields, object) ? NULL : pc_json_dump(object);

	if (text)
		start_over(fields, text, object);
}

void pc_pack_verbatim(pc_buffer *fields, const char *text)
{
	json_auto_t *object = json_loads(text, JSON_ALLOW_NUL, NULL);
	__vec pc_buffer again = { 0 };

	add_members(fields, object);
	pc_buffer_add_text(&again, "{");
	pc_packed_write(pc_packed_in(fields), &again);
	if (strcmp(pc_buffer_text(&again), text) != 0)
		start_over(fields, text, object);
}

void pc_pack_update(pc_buffer *fields, json_t *changes)
{
	json_auto_t *object = pc_packed_to_json(pc_packed_in(fields));

	json_object_update_new(object, changes);
	fields->len = 0;
	pc_pack_object(fields, object);
}

static void write_string(const char *bytes, size_t len, bool plain, pc_buffer *out)
{
	json_auto_t *string = plain ? NULL : pc_text_json(bytes, len);
	__free char *text = plain ? NULL : pc_json_dump(string);

	pc_buffer_add_text(out, text ?: "\"");
	if (plain)
		*(char *)mempcpy(pc_buffer_extend(out, len + 1), bytes, len) = '"';
}

void pc_packed_write_text(const char *text, pc_buffer *out)
{
	size_t len = strlen(text);

	write_string(text, len, is_plain(text, len), out);
}

static void write_value(const struct pc_value *member, pc_buffer *out)
{
	static const char *const words[] = { "null", "false", "true" };

	if (member->kind < PC_COUNT(words))
		pc_buffer_add_text(out, words[member->kind]);
	else if (member->kind == PC_VALUE_INTEGER)
		pc_buffer_add_number(out, pc_value_number(member));
	else if (member->kind == PC_VALUE_JSON)
		pc_buffer_add(out, member->value, member->len);
	else
		write_string(member->value, member->len, member->kind == PC_VALUE_PLAIN, out);
}

void pc_packed_write(struct pc_packed fields, pc_buffer *out)
{
	struct pc_value member;

	for (size_t comma = 0; next(&fields, &member); comma = 1) {
		char *at;

		if (member.kind == PC_VALUE_VERBATIM) {
			pc_buffer_add_text(out, member.value + !!member.len);
			return;
		}
		at = pc_buffer_extend(out, comma + member.key_len + 3);
		*at = ',';
		at[comma] = '"';
		at = mempcpy(at + comma + 1, member.key, member.key_len);
		at[0] = '"';
		at[1] = ':';
		write_value(&member, out);
	}
	pc_buffer_add_text(out, "}");
}

static json_t *value_of(const struct pc_value *member)
{
	switch (member->kind) {
	case PC_VALUE_NULL:
		return json_null();
	case PC_VALUE_FALSE:
	case PC_VALUE_TRUE:
		return json_boolean(member->kind == PC_VALUE_TRUE);
	case PC_VALUE_INTEGER:
		return json_integer(pc_value_number(member));
	case PC_VALUE_PLAIN:
	case PC_VALUE_STRING:
		return json_stringn_nocheck(member->value, member->len);
	default:
		return json_loadb(member->value, member->len, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL) ?:
			       json_null();
	}
}

static bool has_value(const struct pc_value *member, const json_t *value)
{
	if (member->kind == PC_VALUE_INTEGER)
		return json_is_integer(value) &&
		       json_integer_value(value) == pc_value_number(member);
	return pc_value_string(member) && json_is_string(value) &&
	       json_string_length(value) == member->len &&
	       !memcmp(json_string_value(value), member->value, member->len);
}

/* Returns whether the two have the same keys, in the same order. */
static bool refresh(struct pc_packed fields, json_t *object)
{
	void *place = json_object_iter(object);
	struct pc_value member;

	for (; next(&fields, &member); place = json_object_iter_next(object, place)) {
		if (!place || !member.key_len || strcmp(json_object_iter_key(place), member.key) != 0)
			return false;
		if (!has_value(&member, json_object_iter_value(place)))
			json_object_iter_set_new(object, place, value_of(&member));
	}
	return !place;
}

void pc_packed_unpack(struct pc_packed fields, json_t *object)
{
	struct pc_value member;

	if (refresh(fields, object))
		return;
	json_object_clear(object);
	while (next(&fields, &member)) {
		if (member.kind == PC_VALUE_VERBATIM) {
			json_object_update_new(object, value_of(&member));
			return;
		}
		json_object_set_new_nocheck(object, member.key, value_of(&member));
	}
}

json_t *pc_packed_to_json(struct pc_packed fields)
{
	json_t *object = json_object();

	pc_packed_unpack(fields, object);
	return object;
}
