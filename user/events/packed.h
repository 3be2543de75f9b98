/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * An event's fields, packed: the members of a JSON object in a form that takes no parsing to read
 * and little work to write. The store keeps them like this, so the layout is part of its format.
 *
 * A member is a byte that holds its kind and the length of its key, four bytes that hold the length
 * of its value, and then the key and the value, each with a NUL after it.
 */
#pragma once

#include "base/buffer.h"

struct pc_packed {
	const char *bytes;
	size_t len;
};

#define pc_packed_in(buffer) ((struct pc_packed){ (buffer)->items, (buffer)->len })

enum pc_value_kind {
	PC_VALUE_NULL,
	PC_VALUE_FALSE,
	PC_VALUE_TRUE,
	PC_VALUE_INTEGER, /* eight bytes */
	PC_VALUE_PLAIN,	  /* a string that is the same in JSON */
	PC_VALUE_STRING,  /* any other, in UTF-8 */
	PC_VALUE_JSON,	  /* any other value, as text */
	/* The first member, if the others do not give the object's text exactly. It holds that. */
	PC_VALUE_VERBATIM,
};

struct pc_value {
	enum pc_value_kind kind;
	const char *key, *value;
	uint32_t key_len, len;
};

#define PC_VALUE_KIND_BITS 3
#define PC_VALUE_KEY_MAX (UINT8_MAX >> PC_VALUE_KIND_BITS)
#define PC_VALUE_HEAD (1 + sizeof(uint32_t))

/* Takes the first member off @rest, if there is one. */
static inline bool pc_packed_next(struct pc_packed *rest, struct pc_value *member)
{
	size_t size;

	if (rest->len < PC_VALUE_HEAD)
		return false;
	member->kind = *rest->bytes & ((1 << PC_VALUE_KIND_BITS) - 1);
	member->key_len = (uint8_t)*rest->bytes >> PC_VALUE_KIND_BITS;
	memcpy(&member->len, rest->bytes + 1, sizeof(member->len));
	size = PC_VALUE_HEAD + member->key_len + 1 + member->len + 1;
	if (size > rest->len)
		return false;
	member->key = rest->bytes + PC_VALUE_HEAD;
	member->value = member->key + member->key_len + 1;
	if (member->key[member->key_len] || member->value[member->len])
		return false;
	rest->bytes += size;
	rest->len -= size;
	return true;
}

/* Plain text is the same in a JSON string. */
static inline bool pc_is_plain_byte(char byte)
{
	return (uint8_t)(byte - ' ') <= '~' - ' ' && byte != '"' && byte != '\\';
}

bool pc_is_plain(const char *bytes, size_t len);

/* A key that is missing is null. */
struct pc_value pc_packed_get(struct pc_packed fields, const char *key);

/* These give what their namesakes in base/json.h give, except that a missing string is NULL. */
const char *pc_packed_string(struct pc_packed fields, const char *key);
int64_t pc_packed_number(struct pc_packed fields, const char *key);
uint64_t pc_packed_id(struct pc_packed fields, const char *key);
bool pc_packed_has(struct pc_packed fields, const char *key);
bool pc_packed_is(struct pc_packed fields, const char *key, const char *word);

const char *pc_value_string(const struct pc_value *member);
int64_t pc_value_number(const struct pc_value *member);
uint64_t pc_value_id(const struct pc_value *member);

/* These add a member to @fields, which has none with that key. The key is a short, plain word. */
void pc_pack_member(pc_buffer *fields, const struct pc_value *member);
void pc_pack_null(pc_buffer *fields, const char *key);
void pc_pack_true(pc_buffer *fields, const char *key);
void pc_pack_number(pc_buffer *fields, const char *key, int64_t number);
void pc_pack_id(pc_buffer *fields, const char *key, uint64_t id);
void pc_pack_bytes(pc_buffer *fields, const char *key, const char *bytes,
		   size_t len); /* pc_text_set */

/* With NULL, these two add nothing. */
void pc_pack_text(pc_buffer *fields, const char *key, const char *text);
void pc_pack_value(pc_buffer *fields, const char *key, const json_t *value);

/* Adds all the members of @object, whatever their keys. */
void pc_pack_object(pc_buffer *fields, const json_t *object);

/* Adds those of @all whose keys are not among @keys, which end with NULL. */
void pc_pack_without(pc_buffer *fields, struct pc_packed all, const char *const *keys);

/* Starts over with the members of @object, to be written as @text. */
void pc_pack_verbatim(pc_buffer *fields, const char *text, const json_t *object);

/* As json_object_update_new. */
void pc_pack_update(pc_buffer *fields, json_t *changes);

/*
 * Makes @object have these members and no others. That is quick where it has the same keys
 * already, and the quicker the more values are the same.
 */
void pc_packed_unpack(struct pc_packed fields, json_t *object);

json_t *pc_packed_to_json(struct pc_packed fields);
