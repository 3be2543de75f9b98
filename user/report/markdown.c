// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/text.h"
#include "report/formats.h"
#include "report/outline.h"

/*
 * Backslashes would not do: forges find mentions, emoji and references after parsing, everywhere
 * but in code. Renderers disagree on a bar after a backslash, so that is spelled out, as is the
 * backtick.
 */
static void put_code(FILE *out, const char *text)
{
	fputc('`', out);
	for (const char *at = text; *at; at++) {
		if (*at == '`' || (*at == '|' && at > text && at[-1] == '\\'))
			fprintf(out, "\\x%02x", *at);
		else
			fprintf(out, "%s%c", *at == '|' ? "\\" : "", *at);
	}
	fputc('`', out);
}

static void put_fence(FILE *out, size_t len)
{
	while (len--)
		fputc('`', out);
}

/*
 * A command has to stay what it is, so its fence is longer than its own runs of backticks. A
 * backslash can come before a bar only within single quotes, where '' parts them and adds nothing.
 */
static void put_command(FILE *out, const char *command)
{
	size_t fence = 1, run = 0;

	for (const char *at = command; *at; at++) {
		run = *at == '`' ? run + 1 : 0;
		fence += run == fence;
	}
	put_fence(out, fence);
	fputs(fence > 1 ? " " : "", out);
	for (const char *at = command; *at; at++) {
		if (*at == '|')
			fputs(at > command && at[-1] == '\\' ? "''\\" : "\\", out);
		fputc(*at, out);
	}
	fputs(fence > 1 ? " " : "", out);
	put_fence(out, fence);
}

static void put_sentence(FILE *out, const json_t *parts)
{
	json_t *part;
	size_t i;

	json_array_foreach(parts, i, part) {
		if (i % 2 == 0)
			fputs(json_string_value(part), out);
		else if (json_string_length(part))
			put_code(out, json_string_value(part));
	}
	fputs("\n\n", out);
}

static void put_row(FILE *out, const json_t *columns, const json_t *row)
{
	json_t *column;
	size_t i;

	json_array_foreach(columns, i, column) {
		const char *cell = pc_row_cell(row, i);

		fputs("| ", out);
		if (pc_column_is(column, "word") || pc_column_is(column, "number"))
			fputs(cell, out);
		else if (*cell)
			(pc_column_is(column, "command") ? put_command : put_code)(out, cell);
		fputc(' ', out);
	}
	fputs("|\n", out);
}

static void put_section(FILE *out, const json_t *section)
{
	const json_t *columns = json_object_get(section, "columns");
	json_t *item;
	size_t i;

	fprintf(out, "\n### %s\n\n", pc_json_string(section, "title"));
	json_array_foreach(columns, i, item)
		fprintf(out, "| %s ", pc_json_string(item, "title"));
	fputs("|\n", out);
	json_array_foreach(columns, i, item)
		fputs(pc_column_is(item, "number") ? "| ---: " : "| --- ", out);
	fputs("|\n", out);
	json_array_foreach(json_object_get(section, "rows"), i, item)
		put_row(out, columns, item);
	json_array_foreach(json_object_get(section, "notes"), i, item)
		fprintf(out, "\n%s\n", json_string_value(item));
}

void pc_report_markdown(FILE *out, const json_t *summary)
{
	json_auto_t *outline = pc_report_outline(summary, PC_REPORT_ROWS);
	json_t *origin, *section;
	size_t i;

	fprintf(out, "## portcullis: %s\n\n", pc_json_string(outline, "headline"));
	json_array_foreach(json_object_get(outline, "origins"), i, origin)
		put_sentence(out, origin);
	fprintf(out, "%s **%s**\n", pc_json_string(outline, "span"),
		pc_json_string(outline, "record"));
	json_array_foreach(json_object_get(outline, "sections"), i, section)
		if (json_array_size(json_object_get(section, "rows")))
			put_section(out, section);
}
