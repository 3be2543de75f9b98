// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/render.h"

#include <inttypes.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/text.h"

#define ANSWERS_SHOWN 4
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

static char *quote(const char *text)
{
	json_auto_t *string = pc_text_json(text, strlen(text));

	return pc_json_dump(string);
}

int pc_render_json(const struct pc_event_row *event, void *file)
{
	__free char *node = quote(event->node), *session = quote(event->session_name);
	bool is_tagged = event->tags && *event->tags && strcmp(event->type, "session_start") != 0;

	/*
	 * The stored fields are an object that is never empty; these go in front of its first key.
	 */
	return check_written(fprintf(
		file,
		"{\"v\":%d,\"time\":\"%s\",\"node\":%s,\"session\":%s,\"session_id\":\"%016" PRIx64
		"\",\"seq\":%" PRIu64 ",\"type\":\"%s\",\"verdict\":\"%s\",\"alert\":%s,%s%s%s%s\n",
		PC_SCHEMA_VERSION, pc_time_format(event->time).text, node, session, event->session,
		event->seq, event->type, event->verdict, event->alert ? "true" : "false",
		is_tagged ? "\"labels\":" : "", is_tagged ? event->tags : "", is_tagged ? "," : "",
		*event->fields ? event->fields + 1 : ""));
}

json_t *pc_render_fields(const struct pc_event_row *event)
{
	return json_loads(event->fields, JSON_ALLOW_NUL, NULL);
}

static void put(FILE *out, const char *before, const json_t *fields, const char *key)
{
	__free char *text = pc_text_get(fields, key);

	fprintf(out, "%s%s", before, text);
}

static void put_command(FILE *out, const json_t *object, const char *key)
{
	for (size_t i = 0; i < json_array_size(json_object_get(object, key)); i++) {
		__free char *word = pc_text_get_item(object, key, i);
		const char *mark = !*word || strchr(word, ' ') ? "'" : "";

		fprintf(out, "%s%s%s%s", i ? " " : "", mark, word, mark);
	}
}

static void put_exec(FILE *out, const json_t *fields)
{
	put_command(out, fields, "argv");
	fputs(pc_json_has(fields, "argv_truncated") ? " ..." : "", out);
}

static void put_dns(FILE *out, const json_t *fields)
{
	const json_t *answers = json_object_get(fields, "answers");
	size_t count = json_array_size(answers);

	put(out, "", fields, "name");
	put(out, " ", fields, "qtype");
	if (!strcmp(pc_json_string(fields, "reason_code"), "not_resolver"))
		put(out, " at ", fields, "resolver");
	for (size_t i = 0; i < count && i < ANSWERS_SHOWN; i++) {
		__free char *answer = pc_text_get_item(fields, "answers", i);

		fprintf(out, "%s%s", i ? ", " : " -> ", answer);
	}
	if (count > ANSWERS_SHOWN)
		fprintf(out, " and %zu more", count - ANSWERS_SHOWN);
	fputs(pc_json_has(fields, "unanswered") ? ", unanswered" : "", out);
}

static void put_connection(FILE *out, const json_t *fields)
{
	__free char *host = pc_text_get(fields, pc_json_has(fields, "name") ? "name" : "addr");
	__free char *peer = pc_host_port(host, pc_json_number(fields, "port"));

	if (!*host) {
		put(out, "a socket for ", fields, pc_json_has(fields, "path") ? "path" : "proto");
		return;
	}
	fprintf(out, "%s%s%s", pc_json_has(fields, "inbound") ? "from " : "", peer,
		strcmp(pc_json_string(fields, "proto"), "udp") ? "" : "/udp");
	if (pc_json_has(fields, "inbound"))
		fprintf(out, " to port %" PRId64, pc_json_number(fields, "local_port"));
	else if (pc_json_has(fields, "proxy"))
		put(out, " through ", fields, "proxy");
	else if (pc_json_has(fields, "name"))
		put(out, " at ", fields, "addr");
	if (pc_json_has(fields, "sent"))
		fprintf(out, ", %" PRId64 " bytes sent, %" PRId64 " received",
			pc_json_number(fields, "sent"), pc_json_number(fields, "received"));
}

static void put_path(FILE *out, const json_t *fields)
{
	put(out, pc_json_has(fields, "path_truncated") ? ".../" : "", fields, "path");
	if (pc_json_has(fields, "outside"))
		put(out, ", through /", fields, "outside");
}

static void put_file(FILE *out, const json_t *fields)
{
	put(out, "", fields, "op");
	put(out, " ", fields, "volume");
	if (pc_json_has(fields, "from"))
		put(out, pc_json_has(fields, "from_truncated") ? ":.../" : ":", fields, "from");
	if (json_object_get(fields, "volume"))
		fputs(pc_json_has(fields, "from") ? " -> " : ":", out);
	put_path(out, fields);
	fputs(pc_json_has(fields, "moved_in") ? ", moved in" : "", out);
	fputs(pc_json_has(fields, "moved_out") ? ", moved out" : "", out);
}

static void put_consumption(FILE *out, const json_t *fields)
{
	put_file(out, fields);
	if (pc_json_has(fields, "writer_id"))
		put(out, ", written by ", fields,
		    pc_json_has(fields, "writer") ? "writer" : "writer_id");
	else
		fputs(", whose writer is not known", out);
	fputs(pc_json_has(fields, "inferred") ? " (inferred)" : "", out);
}

static void put_taint(FILE *out, const json_t *fields)
{
	put(out, "", fields, "cause");
}

static void put_control(FILE *out, const json_t *fields)
{
	put(out, pc_json_has(fields, "audit") ? "would " : "", fields, "action");
	if (!pc_json_has(fields, "path"))
		return;
	put(out, " ", fields, "volume");
	put(out, ":", fields, "path");
}

static void put_lost(FILE *out, const json_t *fields)
{
	if (pc_json_number(fields, "count"))
		fprintf(out, "%" PRId64 " events", pc_json_number(fields, "count"));
	else
		fputs("an unknown number of events", out);
}

static void put_start(FILE *out, const json_t *fields)
{
	put(out, "", fields, "mode");
	fputs(": ", out);
	put_command(out, fields, "command");
	if (!json_array_size(json_object_get(fields, "command")))
		put(out, "", fields, "cgroup");
}

static void put_policy(FILE *out, const json_t *fields)
{
	put(out, "", fields, "mode");
	put(out, ": ", fields, "policy_digest");
}

static void put_container(FILE *out, const json_t *fields)
{
	put(out, "", fields,
	    pc_json_has(fields, "container_name") ? "container_name" : "container_id");
	if (pc_json_has(fields, "image"))
		put(out, ", from ", fields, "image");
	fputs(json_is_true(json_object_get(fields, "escapable")) ? ", which can escape" : "", out);
}

static void put_end(FILE *out, const json_t *fields)
{
	if (pc_json_has(fields, "exit_status"))
		fprintf(out, "exit status %" PRId64, pc_json_number(fields, "exit_status"));
	else
		fputs("exit status unknown", out);
}

char *pc_render_subject(const char *type, const json_t *fields)
{
	static const struct {
		const char *type;
		void (*put)(FILE *, const json_t *);
	} writers[] = {
		{ "exec", put_exec },		{ "dns", put_dns },
		{ "connect", put_connection },	{ "server_name", put_connection },
		{ "flow", put_connection },	{ "file", put_file },
		{ "lost", put_lost },		{ "session_start", put_start },
		{ "session_end", put_end },	{ "foreign", put_consumption },
		{ "consume", put_consumption }, { "secret", put_file },
		{ "taint", put_taint },		{ "control", put_control },
		{ "policy", put_policy },	{ "container", put_container },
	};
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	for (size_t i = 0; i < PC_COUNT(writers); i++)
		if (!strcmp(type, writers[i].type))
			writers[i].put(out, fields);
	fclose(out);
	return pc_must(text);
}

char *pc_render_command(const json_t *object, const char *key)
{
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	put_command(out, object, key);
	fclose(out);
	return pc_must(text);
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
