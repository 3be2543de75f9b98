// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/subjects.h"

#include <inttypes.h>
#include <string.h>

#include "base/address.h"
#include "base/text.h"
#include "events/request.h"
#include "events/shell.h"
#include "events/vocabulary.h"

#define ANSWERS_SHOWN 4

static void put(FILE *out, const char *before, const json_t *fields, const char *key)
{
	__free char *text = pc_text_get(fields, key);

	fputs_unlocked(before, out);
	fputs_unlocked(text, out);
}

void pc_subject_exec(FILE *out, const json_t *fields)
{
	pc_shell_put_command(out, fields, "argv");
	fputs(pc_json_has(fields, "argv_truncated") ? " ..." : "", out);
}

void pc_subject_dns(FILE *out, const json_t *fields)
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

void pc_subject_connection(FILE *out, const json_t *fields)
{
	__free char *host = pc_text_get(fields, pc_json_has(fields, "name") ? "name" : "addr");
	__free char *peer = pc_host_port(host, pc_json_number(fields, "port"));

	if (!*host) {
		bool is_unix = pc_json_has(fields, "path");

		put(out, is_unix ? "" : "a socket for ", fields, is_unix ? "path" : "proto");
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

void pc_subject_request(FILE *out, const json_t *fields)
{
	__free char *line = pc_request_event_line(fields);

	fputs(line, out);
	if (pc_json_has(fields, "query")) {
		put(out, pc_json_has(fields, "websocket") ? " with ?" : "?", fields, "query");
		fputs(pc_json_has(fields, "path_truncated") ? "..." : "", out);
	}
	if (pc_json_has(fields, "credential"))
		put(out, " with ", fields, "credential");
	if (pc_json_has(fields, "status"))
		fprintf(out, " -> %" PRId64, pc_json_number(fields, "status"));
	if (pc_json_number(fields, "sent") || pc_json_number(fields, "received"))
		fprintf(out, ", %" PRId64 " bytes sent, %" PRId64 " received",
			pc_json_number(fields, "sent"), pc_json_number(fields, "received"));
}

static void put_path(FILE *out, const json_t *fields)
{
	put(out, pc_json_has(fields, "path_truncated") ? ".../" : "", fields, "path");
	if (pc_json_has(fields, "outside"))
		put(out, ", through /", fields, "outside");
}

void pc_subject_file(FILE *out, const json_t *fields)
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

void pc_subject_read(FILE *out, const json_t *fields)
{
	fputs(pc_event_is_miss(fields) ? "missed " : "", out);
	pc_subject_file(out, fields);
	if (pc_json_has(fields, "writer_id"))
		put(out, ", written by ", fields,
		    pc_json_has(fields, "writer") ? "writer" : "writer_id");
	else if (pc_json_is(fields, "reason", PC_WITHOUT_FLEET))
		fputs(", while " PC_WITHOUT_FLEET, out);
	else
		fputs(", whose writer is not known", out);
	if (pc_json_has(fields, "writer_node"))
		put(out, " on ", fields, "writer_node");
	if (pc_json_has(fields, "writer_source")) { /* which no stored event has */
		put(out, " (", fields, "writer_source");
		fputc(')', out);
	}
	fputs(pc_json_has(fields, "many_writers") ? " (and others of its group)" : "", out);
	fputs(pc_json_has(fields, "late") ? " (found late)" : "", out);
	fputs(pc_json_has(fields, "inferred") ? " (inferred)" : "", out);
	if (pc_json_has(fields, "writer_id") && pc_json_has(fields, "changed_outside"))
		fputs(" and changed from outside", out);
}

void pc_subject_taint(FILE *out, const json_t *fields)
{
	put(out, "", fields, "cause");
}

void pc_subject_control(FILE *out, const json_t *fields)
{
	__free char *request = pc_json_has(fields, "method") ? pc_request_event_line(fields) : NULL;

	put(out, pc_json_has(fields, "audit") ? "would " : "", fields, "action");
	if (request)
		fprintf(out, " %s", request);
	else if (pc_json_has(fields, "rule"))
		put(out, " ", fields, "rule");
	if (pc_json_has(fields, "until"))
		put(out, " until ", fields, "until");
	if (request || !pc_json_has(fields, "path"))
		return;
	put(out, " ", fields, "volume");
	put(out, pc_json_has(fields, "volume") ? ":" : "", fields, "path");
}

void pc_subject_lost(FILE *out, const json_t *fields)
{
	if (pc_json_number(fields, "count"))
		fprintf(out, "%" PRId64 " events", pc_json_number(fields, "count"));
	else
		fputs("an unknown number of events", out);
}

void pc_subject_start(FILE *out, const json_t *fields)
{
	put(out, "", fields, "mode");
	fputs(": ", out);
	pc_shell_put_command(out, fields, "command");
	if (!json_array_size(json_object_get(fields, "command")))
		put(out, "", fields, "cgroup");
}

void pc_subject_policy(FILE *out, const json_t *fields)
{
	put(out, "", fields, "mode");
	put(out, ": ", fields, "policy_digest");
}

void pc_subject_container(FILE *out, const json_t *fields)
{
	put(out, "", fields,
	    pc_json_has(fields, "container_name") ? "container_name" : "container_id");
	if (pc_json_has(fields, "image"))
		put(out, ", from ", fields, "image");
	fputs(pc_json_flag(fields, "escapable") ? ", which can escape" : "", out);
	fputs(pc_json_has(fields, "ambiguous") ? ", which may be another session's" : "", out);
}

void pc_subject_escape(FILE *out, const json_t *fields)
{
	put(out, "", fields, "target");
}

void pc_subject_end(FILE *out, const json_t *fields)
{
	if (pc_json_has(fields, "exit_status"))
		fprintf(out, "exit status %" PRId64, pc_json_number(fields, "exit_status"));
	else
		fputs("exit status unknown", out);
}
