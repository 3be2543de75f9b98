// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report/outline.h"

#include <string.h>

#include "base/text.h"
#include "report/phrases.h"

#define COLUMNS_MAX 10
#define ORIGINS_NAMED 3

struct column {
	const char *title, *kind, *key;
	char *(*phrase)(const json_t *row, const char *key);
};

/* The formatter would scatter these tables. */
/* clang-format off */
static const struct section {
	const char *id, *title, *empty;
	struct column columns[COLUMNS_MAX];
} sections[] = {
	{ "reached", "Who took its work, and what they did next", "No session took its work.", {
		{ "first", "word", "time", pc_phrase_time },
		{ "taken by", "text", "session", pc_text_get },
		{ "writer", "text", "writer", pc_phrase_writer },
		{ "as", "word", "via", pc_phrase_exposure },
		{ "what", "text", "what", pc_text_get },
		{ "from", "detail", "source", pc_text_get },
		{ "then", "detail", "then", pc_phrase_steps } } },
	{ "alerts", "Alerts and findings", "None, apart from any denials.", {
		{ "first", "word", "time", pc_phrase_time },
		{ "session", "text", "session", pc_text_get },
		{ "kind", "text", "type", pc_phrase_alert },
		{ "count", "number", "count", pc_phrase_number },
		{ "process", "text", "process", pc_text_get },
		{ "what", "text", "what", pc_text_get },
		{ "reason", "detail", "reason", pc_phrase_reason } } },
	{ "sessions", "Sessions", "None.", {
		{ "started", "word", "started", pc_phrase_time },
		{ "session", "text", "session", pc_text_get },
		{ "id", "text", "session_id", pc_text_get },
		{ "node", "text", "node", pc_text_get },
		{ "group", "text", "group", pc_text_get },
		{ "outcome", "word", "exit_status", pc_phrase_outcome },
		{ "alerts", "number", "alerts", pc_phrase_number },
		{ "command", "command", "command", pc_text_get },
		{ "tainted by", "detail", "tainted", pc_text_get } } },
	{ "denials", "Denials", "None.", {
		{ "count", "number", "count", pc_phrase_number },
		{ "session", "text", "session", pc_text_get },
		{ "verdict", "word", "verdict", pc_phrase_verdict },
		{ "process", "text", "process", pc_text_get },
		{ "type", "text", "type", pc_text_get },
		{ "what", "text", "what", pc_text_get },
		{ "reason", "detail", "reason", pc_text_get } } },
	{ "hosts", "Hosts called", "None.", {
		{ "host", "text", "host", pc_text_get },
		{ "connections", "number", "connections", pc_phrase_number },
		{ "sent", "number", "sent", pc_phrase_size },
		{ "received", "number", "received", pc_phrase_size },
		{ "first", "word", "time", pc_phrase_time },
		{ "first by", "text", "session", pc_text_get },
		{ "programs", "text", "processes", pc_phrase_list } } },
	{ "requests", "Requests to inspected hosts", "None.", {
		{ "count", "number", "count", pc_phrase_number },
		{ "session", "text", "session", pc_text_get },
		{ "verdict", "word", "verdict", pc_phrase_verdict },
		{ "failed", "number", "failed", pc_phrase_number },
		{ "sent", "number", "sent", pc_phrase_size },
		{ "received", "number", "received", pc_phrase_size },
		{ "requests", "text", "method", pc_phrase_requests },
		{ "credentials", "detail", "credentials", pc_phrase_list },
		{ "first paths", "detail", "paths", pc_phrase_paths } } },
	{ "decisions", "Approvals and grants", "None.", {
		{ "first", "word", "time", pc_phrase_time },
		{ "session", "text", "session", pc_text_get },
		{ "count", "number", "count", pc_phrase_number },
		{ "what", "text", "what", pc_text_get },
		{ "reason", "detail", "reason", pc_text_get } } },
	{ "takings", "Who took whose work", "No session took another's.", {
		{ "first", "word", "time", pc_phrase_time },
		{ "writer", "text", "writer", pc_phrase_writer },
		{ "taken by", "text", "session", pc_text_get },
		{ "as", "word", "kind", pc_phrase_taking },
		{ "count", "number", "count", pc_phrase_number },
		{ "first files", "text", "files", pc_phrase_list } } },
	{ "gaps", "Gaps in the record", "None.", {
		{ "session", "text", "session", pc_text_get },
		{ "events", "number", "events", pc_phrase_number },
		{ "why", "text", "reason", pc_text_get } } },
};
/* clang-format on */

bool pc_column_is(const json_t *column, const char *kind)
{
	return !strcmp(pc_json_string(column, "kind"), kind);
}

const char *pc_row_cell(const json_t *row, size_t column)
{
	return json_string_value(json_array_get(json_object_get(row, "cells"), column)) ?: "";
}

static json_t *row_of(const struct section *section, const json_t *item)
{
	json_t *cells = json_array();

	for (const struct column *column = section->columns; column->title; column++) {
		__free char *text = column->phrase(item, column->key);

		json_array_append_new(cells, pc_json_text(text));
	}
	return json_pack("{s:o,s:s,s:s}", "cells", cells, "session_id",
			 pc_json_string(item, "session_id"), "writer_id",
			 pc_json_string(item, "writer_id"));
}

static json_t *notes_of(const json_t *summary, const char *id, size_t limit)
{
	const json_t *left_out = json_object_get(summary, "left_out");
	size_t count = json_array_size(json_object_get(summary, id));
	__free char *events = pc_phrase_count(pc_json_number(left_out, id), "event");
	__free char *others = strcmp(id, "alerts") ? NULL : pc_phrase_other_alerts(summary);
	json_t *notes = json_array();

	if (others)
		json_array_append_new(notes, json_string(others));
	if (count > limit)
		json_array_append_new(
			notes,
			json_sprintf("The first %zu of %zu rows; HTML and JSON have them all.",
				     limit, count));
	if (pc_json_number(left_out, id))
		json_array_append_new(notes, json_sprintf("This table is full, and leaves out %s; "
							  "ask for one session or a shorter time.",
							  events));
	return notes;
}

static json_t *section_of(const struct section *section, const json_t *summary, size_t limit)
{
	const json_t *items = json_object_get(summary, section->id);
	json_t *columns = json_array(), *rows = json_array();

	for (const struct column *column = section->columns; column->title; column++)
		json_array_append_new(columns, json_pack("{s:s,s:s}", "title", column->title,
							 "kind", column->kind));
	for (size_t i = 0; i < json_array_size(items) && i < limit; i++)
		json_array_append_new(rows, row_of(section, json_array_get(items, i)));
	return json_pack("{s:s,s:s,s:s,s:o,s:o,s:o}", "id", section->id, "title", section->title,
			 "empty", section->empty, "notes", notes_of(summary, section->id, limit),
			 "columns", columns, "rows", rows);
}

static json_t *origins_of(const json_t *summary)
{
	const json_t *origins = json_object_get(summary, "origins");
	size_t count = json_array_size(origins);
	json_t *sentences = json_array();

	if (pc_json_has(summary, "reach"))
		json_array_append_new(sentences,
				      pc_phrase_reach(json_object_get(summary, "reach")));
	for (size_t i = 0; i < count && i < ORIGINS_NAMED; i++) {
		const json_t *origin = json_array_get(origins, i);
		const char *name = pc_json_string(origin, "session");
		json_t *parts = json_pack("[s,s]", i ? "It also began in " : "It began in ",
					  *name ? name : pc_json_string(origin, "session_id"));

		pc_phrase_origin(parts, origin);
		json_array_append_new(sentences, parts);
	}
	if (count > ORIGINS_NAMED)
		json_array_append_new(
			sentences,
			json_pack(
				"[o]",
				json_sprintf(
					"Those are the first %d of %zu origins; JSON has them all.",
					ORIGINS_NAMED, count)));
	return sentences;
}

json_t *pc_report_outline(const json_t *summary, size_t limit)
{
	__free char *headline = pc_phrase_headline(summary), *record = pc_phrase_record(summary);
	__free char *span = pc_phrase_span(summary);
	json_t *list = json_array();

	for (size_t i = 0; i < PC_COUNT(sections); i++)
		json_array_append_new(list, section_of(&sections[i], summary, limit));
	return pc_must(json_pack("{s:s,s:o,s:s,s:s,s:o}", "headline", headline, "origins",
				 origins_of(summary), "record", record, "span", span, "sections",
				 list));
}
