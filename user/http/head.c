// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "http/head.h"

#include <string.h>

#define FIRST_SIZE 1024

void pc_head_clear(struct pc_head *head)
{
	free(head->text);
	*head = (struct pc_head){ 0 };
}

bool pc_head_append(struct pc_head *head, const void *bytes, size_t len)
{
	if (head->len + len >= PC_HEAD_MAX)
		return false;
	while (head->len + len >= head->cap) {
		head->cap = head->cap ? 2 * head->cap : FIRST_SIZE;
		head->text = pc_must(realloc(head->text, head->cap));
	}
	memcpy(head->text + head->len, bytes, len);
	head->len += len;
	head->text[head->len] = 0;
	return true;
}

/* Blanks after a value are no part of it. */
bool pc_head_end_string(struct pc_head *head)
{
	while (head->len && (head->text[head->len - 1] == ' ' || head->text[head->len - 1] == '\t'))
		head->len--;
	return pc_head_append(head, "", 1) && ++head->strings <= 2 * PC_FIELDS_MAX;
}

bool pc_head_add(struct pc_head *head, const char *name, const char *value)
{
	return pc_head_append(head, name, strlen(name)) && pc_head_end_string(head) &&
	       pc_head_append(head, value, strlen(value)) && pc_head_end_string(head);
}

bool pc_head_replace(struct pc_head *head, const char *name, const char *value)
{
	__head struct pc_head changed = { 0 };

	if (!pc_head_get(head, name))
		return true;
	pc_head_each(field, head) {
		const char *kept = strcasecmp(field.name, name) ? field.value : value;

		if (kept && !pc_head_add(&changed, field.name, kept))
			return false;
	}
	pc_head_exchange(head, &changed);
	return true;
}

bool pc_head_next(const struct pc_head *head, struct pc_head_field *field)
{
	const char *end = head->len ? head->text + head->len : NULL;

	field->name = field->value ? strchr(field->value, 0) + 1 : head->text;
	if (!end || field->name >= end)
		return false;
	field->value = strchr(field->name, 0) + 1;
	return field->value < end;
}

const char *pc_head_get(const struct pc_head *head, const char *name)
{
	pc_head_each(field, head)
		if (!strcasecmp(field.name, name))
			return field.value;
	return NULL;
}

unsigned int pc_head_count(const struct pc_head *head, const char *name)
{
	unsigned int count = 0;

	pc_head_each(field, head)
		count += !strcasecmp(field.name, name);
	return count;
}

static bool lists(const char *value, const char *token)
{
	for (size_t len; *(value += strspn(value, ", \t")); value += len) {
		len = strcspn(value, ", \t");
		if (len == strlen(token) && !strncasecmp(value, token, len))
			return true;
	}
	return false;
}

bool pc_head_lists(const struct pc_head *head, const char *name, const char *token)
{
	pc_head_each(field, head)
		if (!strcasecmp(field.name, name) && lists(field.value, token))
			return true;
	return false;
}
