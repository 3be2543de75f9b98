// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/text.h"
#include "report/formats.h"
#include "report/outline.h"

/* A longer cell pushes its own row out of line, and no other. */
#define ALIGNED_MAX 40

struct table {
	FILE *out;
	const json_t *columns;
	PC_VEC(int) widths;
};

static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static void put_row(struct table *t, const json_t *row)
{
	int owed = 0;

	for (size_t i = 0; i < t->widths.len; i++) {
		const json_t *column = json_array_get(t->columns, i);
		const char *cell = row ? pc_row_cell(row, i) : pc_json_string(column, "title");
		int spare = t->widths.items[i] - width_of(*cell ? cell : "-");
		bool right = pc_column_is(column, "number");

		if (pc_column_is(column, "detail")) {
			if (row && *cell)
				fprintf(t->out, "\n      %s: %s", pc_json_string(column, "title"),
					cell);
			continue;
		}
		spare = spare > 0 ? spare : 0;
		fprintf(t->out, "%*s%s", 2 + owed + (right ? spare : 0), "", *cell ? cell : "-");
		owed = right ? 0 : spare;
	}
	fputc('\n', t->out);
}

static void put_table(FILE *out, const json_t *columns, const json_t *rows)
{
	struct table t = { out, columns };
	json_t *column, *row;
	size_t i, j;

	json_array_foreach(columns, i, column) {
		int width = width_of(pc_json_string(column, "title"));

		json_array_foreach(rows, j, row) {
			int own = width_of(pc_row_cell(row, i));

			width = own > width && own <= ALIGNED_MAX ? own : width;
		}
		pc_vec_push(&t.widths, width);
	}
	put_row(&t, NULL);
	json_array_foreach(rows, j, row)
		put_row(&t, row);
	free(t.widths.items);
}

void pc_report_text(FILE *out, const json_t *summary)
{
	json_auto_t *outline = pc_report_outline(summary, PC_REPORT_ROWS);
	json_t *origin, *part, *section, *note;
	size_t i, j;

	fprintf(out, "%s.\n", pc_json_string(outline, "headline"));
	json_array_foreach(json_object_get(outline, "origins"), i, origin) {
		json_array_foreach(origin, j, part)
			fputs(json_string_value(part), out);
		fputc('\n', out);
	}
	fprintf(out, "%s\n%s\n", pc_json_string(outline, "span"),
		pc_json_string(outline, "record"));
	json_array_foreach(json_object_get(outline, "sections"), i, section) {
		const json_t *rows = json_object_get(section, "rows");

		if (!json_array_size(rows))
			continue;
		fprintf(out, "\n%s:\n", pc_json_string(section, "title"));
		put_table(out, json_object_get(section, "columns"), rows);
		json_array_foreach(json_object_get(section, "notes"), j, note)
			fprintf(out, "  %s\n", json_string_value(note));
	}
}
