// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/packed.h"

#include "base/text.h"

struct pc_value pc_packed_get(struct pc_packed fields, const char *key)
{
	size_t len = strlen(key);
	struct pc_value member;

	while (pc_packed_next(&fields, &member))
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

bool pc_is_plain(const char *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (!pc_is_plain_byte(bytes[i]))
			return false;
	return true;
}

void pc_pack_member(pc_buffer *fields, const struct pc_value *member)
{
	char *at = pc_buffer_extend(fields, PC_VALUE_HEAD + member->key_len + 1 + member->len + 1);

	*at = (char)(member->key_len << PC_VALUE_KIND_BITS | member->kind);
	at = mempcpy(mempcpy(at + 1, &member->len, sizeof(member->len)), member->key,
		     member->key_len);
	*at = 0;
	*(char *)mempcpy(at + 1, member->value, member->len) = 0;
}

static void add(pc_buffer *fields, const char *key, enum pc_value_kind kind, const void *value,
		size_t len)
{
	pc_pack_member(fields, &(struct pc_value){ kind, key, value, strlen(key), len });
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
	struct pc_id_text text = pc_id_format(id);

	add(fields, key, id ? PC_VALUE_PLAIN : PC_VALUE_NULL, text.text,
	    id ? strlen(text.text) : 0);
}

void pc_pack_bytes(pc_buffer *fields, const char *key, const char *bytes, size_t len)
{
	json_auto_t *object = NULL;

	if (pc_is_plain(bytes, len)) {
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
	json_auto_t *value = pc_is_plain(text, len) ? NULL : pc_text_json(text, len);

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
		add(fields, key, pc_is_plain(string, len) ? PC_VALUE_PLAIN : PC_VALUE_STRING,
		    string, len);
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

		if (len && len <= PC_VALUE_KEY_MAX && pc_is_plain(key, len))
			pc_pack_value(fields, key, value);
		else
			is_whole = false;
	}
	return is_whole;
}

void pc_pack_verbatim(pc_buffer *fields, const char *text, const json_t *object)
{
	fields->len = 0;
	add(fields, "", PC_VALUE_VERBATIM, text, strlen(text));
	add_members(fields, object);
}

void pc_pack_object(pc_buffer *fields, const json_t *object)
{
	__free char *text = add_members(fields, object) ? NULL : pc_json_dump(object);

	if (text)
		pc_pack_verbatim(fields, text, object);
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

void pc_pack_without(pc_buffer *fields, struct pc_packed all, const char *const *keys)
{
	struct pc_value member;

	while (pc_packed_next(&all, &member)) {
		if (member.kind == PC_VALUE_VERBATIM) {
			json_auto_t *object = value_of(&member);

			while (*keys)
				json_object_del(object, *keys++);
			pc_pack_object(fields, object);
			return;
		}
		if (pc_text_choice(member.key, keys) < 0)
			pc_pack_member(fields, &member);
	}
}

void pc_pack_update(pc_buffer *fields, json_t *changes)
{
	json_auto_t *object = pc_packed_to_json(pc_packed_in(fields));

	json_object_update_new(object, changes);
	fields->len = 0;
	pc_pack_object(fields, object);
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

	for (; pc_packed_next(&fields, &member); place = json_object_iter_next(object, place)) {
		if (!place || !member.key_len ||
		    strcmp(json_object_iter_key(place), member.key) != 0)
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
	while (pc_packed_next(&fields, &member)) {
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
