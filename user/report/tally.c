// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report/tally.h"

#include <string.h>

#include "base/text.h"
#include "events/render.h"

#define SHARE (PC_TALLY_ROWS / 10)
#define WEIGHT_MAX (INT64_MAX / PC_TALLY_ROWS)
#define TEXT_MAX 400
#define COMMAND_MAX 8192

struct pc_tally_table pc_tally_begin(void)
{
	return (struct pc_tally_table){ json_object(), json_object() };
}

void pc_tally_clear(struct pc_tally_table *table)
{
	json_decref(table->rows);
	json_decref(table->shares);
}

json_t *pc_tally_row(struct pc_tally_table *table, const char *key, const char *session_id)
{
	json_t *row = json_object_get(table->rows, key);

	if (row)
		return row;
	if (json_object_size(table->rows) >= PC_TALLY_ROWS ||
	    pc_json_number(table->shares, session_id) >= SHARE) {
		table->left_out++;
		return NULL;
	}
	pc_tally_add(table->shares, session_id, 1);
	row = pc_must(json_object());
	json_object_set_new_nocheck(table->rows, key, row);
	return row;
}

json_t *pc_tally_sorted(const struct pc_tally_table *table, const char *key)
{
	json_t *rows = json_array(), *row;
	const char *name;
	size_t i;

	json_object_foreach(table->rows, name, row) {
		int64_t weight = pc_json_number(row, key);
		int64_t capped = weight < WEIGHT_MAX ? weight : WEIGHT_MAX;

		json_object_set_new(
			row, "order",
			json_integer((int64_t)json_array_size(rows) - capped * PC_TALLY_ROWS));
		json_array_append(rows, row);
	}
	pc_json_sort(rows, "order");
	json_array_foreach(rows, i, row) {
		json_object_del(row, "order");
		json_object_del(row, "weight");
	}
	return rows;
}

void pc_tally_add(json_t *row, const char *key, int64_t amount)
{
	json_t *number = json_object_get(row, key);
	int64_t sum;

	if (__builtin_add_overflow(json_integer_value(number), amount > 0 ? amount : 0, &sum))
		sum = INT64_MAX;
	if (json_integer_set(number, sum))
		json_object_set_new(row, key, json_integer(sum));
}

json_t *pc_tally_text(const char *text)
{
	__free char *safe = pc_text_escape(text, strlen(text));
	size_t len = strlen(safe), head = TEXT_MAX / 2, tail = len - TEXT_MAX / 2;

	if (len <= TEXT_MAX)
		return pc_json_text(safe);
	while ((safe[head] & 0xc0) == 0x80)
		head--;
	while ((safe[tail] & 0xc0) == 0x80)
		tail++;
	return json_sprintf("%.*s...%s", (int)head, safe, safe + tail);
}

json_t *pc_tally_command(const char *command)
{
	__free char *comment = NULL;

	if (strlen(command) <= COMMAND_MAX)
		return pc_json_text(command);
	comment = pc_format("# shortened: %s", command);
	return pc_tally_text(comment);
}

json_t *pc_tally_subject(const char *type, const json_t *fields)
{
	__free char *subject = pc_render_subject(type, fields);

	return pc_json_has(fields, "argv") || pc_json_has(fields, "command") ?
		       pc_tally_command(subject) :
		       pc_tally_text(subject);
}

json_t *pc_tally_field(const json_t *fields, const char *key)
{
	__free char *text = pc_text_get(fields, key);

	return pc_tally_text(text);
}
