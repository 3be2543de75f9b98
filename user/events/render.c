// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/render.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/shell.h"
#include "events/vocabulary.h"

#define NAME_WIDTH_MAX 40
#define TYPE_WIDTH 13
#define PROCESS_WIDTH 24

#define BOLD "1"
#define DIM "2"
#define RED "1;31"
#define GREEN "32"
#define YELLOW "1;33"
#define CYAN "36"

static int check_written(int result)
{
	return result < 0 ? pc_fail(EPIPE, "cannot write the events: %m") : 0;
}

static int write_line(pc_buffer *line, FILE *file)
{
	pc_buffer_add_text(line, "\n");
	return check_written(fwrite_unlocked(line->items, line->len, 1, file) ? 0 : -1);
}

int pc_render_json(const struct pc_event_row *event, void *file)
{
	static pc_buffer line;

	line.len = 0;
	pc_buffer_add_text(&line, "{\"v\":");
	pc_buffer_add_number(&line, PC_SCHEMA_VERSION);
	pc_buffer_add_text(&line, ",\"time\":\"");
	pc_buffer_add_text(&line, pc_time_format(event->time).text);
	pc_buffer_add_text(&line, "\",\"node\":");
	pc_packed_write_text(event->node, &line);
	pc_buffer_add_text(&line, ",\"session\":");
	pc_packed_write_text(event->session_name, &line);
	pc_buffer_add_text(&line, ",\"session_id\":\"");
	pc_buffer_add_digits(&line, event->session, 16, 16);
	pc_buffer_add_text(&line, "\",\"seq\":");
	pc_buffer_add_digits(&line, event->seq, 10, 1);
	pc_buffer_add_text(&line, ",\"type\":\"");
	pc_buffer_add_text(&line, event->type);
	pc_buffer_add_text(&line, "\",\"verdict\":\"");
	pc_buffer_add_text(&line, event->verdict);
	pc_buffer_add_text(&line, event->alert ? "\",\"alert\":true," : "\",\"alert\":false,");
	if (event->tags && *event->tags && strcmp(event->type, "session_start") != 0) {
		pc_buffer_add_text(&line, "\"labels\":");
		pc_buffer_add_text(&line, event->tags);
		pc_buffer_add_text(&line, ",");
	}
	pc_packed_write(event->fields, &line); /* of which there is at least one */
	return write_line(&line, file);
}

/* Events of one type mostly have the same keys, so the last one's object serves again if it is free. */
json_t *pc_render_fields(const struct pc_event_row *event)
{
	static json_t *last[PC_EVENT_TYPES + 1];
	const struct pc_event_type_info *type = pc_event_type_named(event->type);
	json_t **fields = &last[type ? type - pc_event_types : PC_EVENT_TYPES];

	if (!*fields || (*fields)->refcount > 1) {
		json_decref(*fields);
		*fields = json_object();
	}
	pc_packed_unpack(event->fields, *fields);
	return json_incref(*fields);
}

char *pc_render_subject(const char *type, const json_t *fields)
{
	const struct pc_event_type_info *info = pc_event_type_named(type);
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	if (info)
		info->write_subject(out, fields);
	fclose(out);
	return pc_must(text);
}

char *pc_render_command(const json_t *object, const char *key)
{
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	pc_shell_put_command(out, object, key);
	fclose(out);
	return pc_must(text);
}

static char *tell_ref(const json_t *labels)
{
	static const char *const requests[][2] = { { "refs/pull/", "pull request" },
						   { "refs/merge-requests/", "merge request" } };
	__free char *ref = pc_text_get(labels, "ref");

	for (size_t i = 0; i < PC_COUNT(requests); i++) {
		const char *number = pc_text_starts_with(ref, requests[i][0]) ?
					     ref + strlen(requests[i][0]) :
					     "";
		int len = (int)strspn(number, "0123456789");

		if (len && number[len] == '/')
			return pc_format("%s %.*s", requests[i][1], len, number);
	}
	return pc_take(ref);
}

char *pc_render_source(const json_t *labels)
{
	__free char *repository = pc_text_get(labels, "repository"), *ref = tell_ref(labels);
	__free char *namespace = pc_text_get(labels, "namespace"),
		    *pod = pc_text_get(labels, "pod");
	__free char *job = pc_format("%s%s%s", repository, *repository && *ref ? ", " : "", ref);

	if (!*pod)
		return pc_take(job);
	return pc_format("%s%spod %s%s%s", job, *job ? ", " : "", namespace, *namespace ? "/" : "",
			 pod);
}

static char *tell_link(const json_t *link)
{
	const char *code = pc_json_string(link, "reason_code");
	__free char *taking = NULL;

	if (!strcmp(code, pc_reasons[PC_REASON_UNWATCHED].code))
		return pc_strdup(pc_reasons[PC_REASON_UNWATCHED].text);
	if (strcmp(code, pc_reasons[PC_REASON_SECRET].code) != 0)
		return pc_render_subject("foreign", link);
	taking = pc_render_subject("secret", link);
	return pc_format("%s, a secret", taking);
}

char *pc_render_cause(const json_t *chain)
{
	char *cause = pc_strdup("");

	for (size_t i = 0; i < json_array_size(chain); i++) {
		__free char *before = cause, *link = tell_link(json_array_get(chain, i));

		cause = pc_format("%s%s%s", before, i ? ", which was tainted by: " : "", link);
	}
	return cause;
}

char *pc_render_place(const json_t *fields)
{
	__free char *volume = pc_text_get(fields, "volume"), *path = pc_text_get(fields, "path");

	return pc_format("%s:%s", volume, path);
}

char *pc_render_process(const json_t *fields)
{
	__free char *comm = pc_text_get(fields, "comm");

	return pc_json_has(fields, "pid") ?
		       pc_format("%s[%" PRId64 "]", comm, pc_json_number(fields, "pid")) :
		       pc_strdup("-");
}

/* In characters, which is right for all but the wide ones. */
static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static void put_cell(const struct pc_table *table, const char *style, const char *text, int width)
{
	bool styled = table->color && *style;
	int padding = width - width_of(text);

	fprintf(table->out, "%s%s%s%s%s%*s", styled ? "\033[" : "", styled ? style : "",
		styled ? "m" : "", text, styled ? "\033[0m" : "", padding > 0 ? padding : 0, "");
}

int pc_render_text(const struct pc_event_row *event, void *context)
{
	struct pc_table *table = context;
	json_auto_t *fields = pc_render_fields(event);
	__free char *time = pc_format("%.23sZ", pc_time_format(event->time).text);
	__free char *name = pc_text_escape(event->session_name, strlen(event->session_name));
	__free char *process = pc_render_process(fields), *reason = pc_text_get(fields, "reason");
	__free char *subject = pc_render_subject(event->type, fields);
	__free char *aside = pc_format(*reason ? " (%s)" : "%s", reason);
	const char *stress = !strcmp(event->verdict, "deny") ? RED : event->alert ? YELLOW : "";

	if (table->name_width < width_of(name))
		table->name_width = width_of(name);
	put_cell(table, DIM, time, width_of(time) + 1);
	put_cell(table, CYAN, name,
		 (table->name_width < NAME_WIDTH_MAX ? table->name_width : NAME_WIDTH_MAX));
	fputc(' ', table->out);
	put_cell(table, stress, event->type, TYPE_WIDTH);
	fputc(' ', table->out);
	put_cell(table, *stress ? stress : GREEN, event->verdict, sizeof("allow"));
	put_cell(table, "", process, PROCESS_WIDTH);
	fputc(' ', table->out);
	put_cell(table, *stress ? BOLD : "", subject, 0);
	put_cell(table, *aside ? DIM : "", aside, 0);
	return check_written(fputc('\n', table->out));
}
