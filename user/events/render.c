// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/render.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/packed_text.h"
#include "events/shell.h"
#include "events/vocabulary.h"

#define NAME_WIDTH_MAX 40
#define TYPE_WIDTH 13
#define PROCESS_WIDTH 24
#define MILLISECONDS_END 23 /* in a time */

#define BOLD "1"
#define DIM "2"
#define RED "1;31"
#define GREEN "32"
#define YELLOW "1;33"
#define CYAN "36"

static int write_line(pc_buffer *line, FILE *file)
{
	pc_buffer_add_text(line, "\n");
	if (!fwrite_unlocked(line->items, line->len, 1, file))
		return pc_fail(EPIPE, "cannot write the events: %m");
	return 0;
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
	pc_packed_write_string(event->node, &line);
	pc_buffer_add_text(&line, ",\"session\":");
	pc_packed_write_string(event->session_name, &line);
	pc_buffer_add_text(&line, ",\"session_id\":\"");
	pc_buffer_add_text(&line, pc_id_format(event->session).text);
	pc_buffer_add_text(&line, "\",\"seq\":");
	pc_buffer_add_number(&line, (int64_t)event->seq);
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

/*
 * Events of one type mostly have the same keys, so the last one's object serves again if it is
 * free.
 */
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

/* Opening a stream takes longer than writing a subject, so one is kept. */
char *pc_render_subject(const char *type, const json_t *fields)
{
	const struct pc_event_type_info *info = pc_event_type_named(type);
	static char *text;
	static size_t len;
	static FILE *out;

	out = out ?: pc_must(open_memstream(&text, &len));
	rewind(out);
	if (info)
		info->write_subject(out, fields);
	if (fflush(out))
		pc_must(NULL);
	return pc_must(strndup(text, len));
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

static void add_process(pc_buffer *line, const json_t *fields)
{
	__free char *comm = pc_json_has(fields, "pid") ? pc_text_get(fields, "comm") : NULL;

	pc_buffer_add_text(line, comm ?: "-");
	if (!comm)
		return;
	pc_buffer_add_text(line, "[");
	pc_buffer_add_number(line, pc_json_number(fields, "pid"));
	pc_buffer_add_text(line, "]");
}

char *pc_render_process(const json_t *fields)
{
	pc_buffer text = { 0 };

	add_process(&text, fields);
	pc_buffer_text(&text);
	return text.items;
}

/* In characters, which is right for all but the wide ones. */
static int width_of(const char *text, size_t len)
{
	int width = 0;

	while (len--)
		width += (*text++ & 0xc0) != 0x80;
	return width;
}

/* Fills the cell that began at @start up to @width, and adds the space that ends it. */
static void end_cell(pc_buffer *line, size_t start, int width)
{
	int padding = MAX(width - width_of(line->items + start, line->len - start), 0) + 1;

	memset(pc_buffer_extend(line, padding), ' ', padding);
}

/* Returns how many of the bytes that it has added take no room on the screen. */
static int add_styled(const struct pc_table *table, pc_buffer *line, const char *style,
		      const char *text)
{
	if (!table->color || !*style) {
		pc_buffer_add_text(line, text);
		return 0;
	}
	pc_buffer_add_text(line, "\033[");
	pc_buffer_add_text(line, style);
	pc_buffer_add_text(line, "m");
	pc_buffer_add_text(line, text);
	pc_buffer_add_text(line, "\033[0m");
	return (int)(strlen(style) + strlen("\033[m\033[0m"));
}

static void add_cell(const struct pc_table *table, pc_buffer *line, const char *style,
		     const char *text, int width)
{
	size_t start = line->len;

	end_cell(line, start, width + add_styled(table, line, style, text));
}

int pc_render_text(const struct pc_event_row *event, void *context)
{
	static pc_buffer line;
	struct pc_table *table = context;
	struct pc_time_text time = pc_time_format(event->time);
	json_auto_t *fields = pc_render_fields(event);
	__free char *name = pc_text_escape(event->session_name, strlen(event->session_name));
	__free char *subject = pc_render_subject(event->type, fields);
	__free char *reason = pc_text_get(fields, "reason");
	__free char *aside = *reason ? pc_format(" (%s)", reason) : NULL;
	const char *stress = !strcmp(event->verdict, "deny") ? RED : event->alert ? YELLOW : "";
	size_t start;

	table->name_width = MAX(table->name_width, width_of(name, strlen(name)));
	memcpy(time.text + MILLISECONDS_END, "Z", sizeof("Z"));
	line.len = 0;
	add_cell(table, &line, DIM, time.text, 0);
	add_cell(table, &line, CYAN, name, MIN(table->name_width, NAME_WIDTH_MAX));
	add_cell(table, &line, stress, event->type, TYPE_WIDTH);
	add_cell(table, &line, *stress ? stress : GREEN, event->verdict, (int)strlen("allow"));
	start = line.len;
	add_process(&line, fields);
	end_cell(&line, start, PROCESS_WIDTH);
	add_styled(table, &line, *stress ? BOLD : "", subject);
	add_styled(table, &line, aside ? DIM : "", aside ?: "");
	return write_line(&line, table->out);
}
