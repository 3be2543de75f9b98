// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "approvals/provenance.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/render.h"
#include "events/request.h"
#include "store/events.h"
#include "store/lineage.h"
#include "store/sessions.h"
#include "store/writers.h"

#define TAKINGS_KEPT 50
#define TAKINGS_SHOWN 5

struct search {
	struct pc_store *store;
	json_t *provenance;
};

static json_t *describe_taking(const json_t *fields, int64_t time)
{
	static const char *const keys[] = { "op",	"volume",      "path",
					    "path_hex", "outside",     "path_truncated",
					    "writer",	"writer_id",   "writer_node",
					    "written",	"reason_code", "pid",
					    "comm",	"comm_hex" };
	json_t *taking = json_pack("{s:s}", "time", pc_time_format(time).text);

	for (size_t i = 0; i < PC_COUNT(keys); i++)
		json_object_set(taking, keys[i], json_object_get(fields, keys[i]));
	return taking;
}

static int note(const struct pc_event_row *event, void *context)
{
	const struct search *s = context;
	json_auto_t *fields = pc_render_fields(event);
	bool is_secret = !strcmp(event->type, "secret");
	const char *count = is_secret ? "secrets_count" : "foreign_count";
	json_t *list = json_object_get(s->provenance, is_secret ? "secrets" : "foreign");

	if (!strcmp(event->type, "lost"))
		return json_object_set_new(s->provenance, "complete", json_false());
	if (is_secret ? !strcmp(event->verdict, "deny") : !pc_event_is_taking(event))
		return 0;
	json_object_set_new(s->provenance, count,
			    json_integer(pc_json_number(s->provenance, count) + 1));
	if (json_array_size(list) == TAKINGS_KEPT)
		json_array_remove(list, 0);
	return json_array_append_new(list, describe_taking(fields, event->time));
}

static int add_takings(struct search *s, uint64_t session)
{
	json_auto_t *types = json_pack("[s,s,s]", "foreign", "secret", "lost");
	json_t *taking;
	size_t i;

	PC_TRY(pc_store_query_events(
		s->store, &(struct pc_event_query){ session, types, .order = PC_BY_SEQ }, note, s));
	json_array_foreach(json_object_get(s->provenance, "foreign"), i, taking)
		PC_TRY(pc_writers_name(s->store, taking));
	return 0;
}

static int add_taint(struct search *s, uint64_t session)
{
	json_auto_t *taint = NULL;
	json_t *chain;

	PC_TRY(pc_store_taint_of(s->store, session, &taint));
	if (!taint)
		return pc_json_flag(s->provenance, "tainted") ? -ENOENT : 0;
	PC_TRY(pc_writers_name(s->store, taint));
	chain = json_object_get(taint, "chain");
	json_object_update_missing_new(json_array_get(chain, 0),
				       describe_taking(taint, pc_json_number(taint, "at")));
	return json_object_update_new(
		s->provenance,
		json_pack("{s:O?,s:O*}", "cause", json_object_get(taint, "cause"), "chain", chain));
}

static int add_session(struct pc_store *store, json_t *request)
{
	__session_row struct pc_session_row row = { 0 };

	PC_TRY(pc_store_get_session(store, pc_json_id(request, "session_id"), &row));
	return json_object_update_new(
		request, json_pack("{s:o,s:O?,s:O?}", "session", pc_json_text(row.name), "group",
				   json_object_get(row.details, "group"), "labels",
				   json_object_get(row.details, "labels")));
}

void pc_provenance_add(struct pc_store *store, struct pc_collector *collector, json_t *request)
{
	struct search s = { store, json_pack("{s:b,s:n,s:[],s:[],s:i,s:[],s:i,s:b}", "tainted",
					     pc_json_flag(request, "tainted"), "cause", "chain",
					     "foreign", "foreign_count", 0, "secrets",
					     "secrets_count", 0, "complete", true) };
	uint64_t session = pc_json_id(request, "session_id");
	bool is_behind = !collector || pc_collector_drain(collector);

	json_object_set(request, "session", json_object_get(request, "session_id"));
	if (!store || add_session(store, request) || add_takings(&s, session) ||
	    add_taint(&s, session) || is_behind)
		json_object_set_new(s.provenance, "complete", json_false());
	json_object_set_new(request, "provenance", s.provenance);
}

/* Only our own lines have runs of blanks, so that no text can wrap around and pass for one. */
static PC_PRINTF(3) void print_line(FILE *out, const char *title, const char *format, ...)
{
	__free char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = pc_vformat(format, arguments);
	va_end(arguments);
	fprintf(out, "  %-12s", title);
	for (const char *c = text; *c; c++)
		fputs(c[0] == ' ' && c[1] == ' ' ? "\\x20" : (char[]){ *c, 0 }, out);
	fputc('\n', out);
}

static void print_field(FILE *out, const char *title, const json_t *object, const char *key)
{
	__free char *text = pc_text_get(object, key);

	if (*text)
		print_line(out, title, "%s", text);
}

static void print_taking(FILE *out, const char *title, const char *type, const json_t *taking)
{
	__free char *what = pc_render_subject(type, taking),
		    *written = pc_text_get(taking, "written");

	print_line(out, title, "%.19sZ %s%s%.19s%s", pc_json_string(taking, "time"), what,
		   *written ? " at " : "", written, *written ? "Z" : "");
}

static void print_takings(FILE *out, const char *title, const char *type, const json_t *list,
			  int64_t count)
{
	size_t size = json_array_size(list),
	       first = size > TAKINGS_SHOWN ? size - TAKINGS_SHOWN : 0;

	if (count > TAKINGS_SHOWN)
		print_line(out, title, "the last %d of %" PRId64 ":", TAKINGS_SHOWN, count);
	for (size_t i = first; i < size; i++)
		print_taking(out, i ? "" : title, type, json_array_get(list, i));
}

static void print_request(FILE *out, const json_t *request)
{
	__free char *id = pc_text_get(request, "id"), *what = pc_render_subject("request", request);
	__free char *name = pc_text_get(request, "session"), *process = pc_render_process(request);
	__free char *source = pc_render_source(json_object_get(request, "labels"));
	__free char *exe = pc_text_get(request, "exe"), *since = pc_text_get(request, "since");
	__free char *expires = pc_text_get(request, "expires");

	fprintf(out, "%s  %s\n", id, what);
	print_field(out, "to", request, "destination");
	print_line(out, "session", "%s (%s)%s%s", name, pc_json_string(request, "session_id"),
		   *source ? ", " : "", source);
	print_field(out, "node", request, "node");
	print_line(out, "process", "%s, %s", process, exe);
	if (!pc_json_has(request, "length"))
		print_line(out, "body", "of unknown length");
	else if (pc_json_number(request, "length"))
		print_line(out, "body", "%" PRId64 " bytes", pc_json_number(request, "length"));
	print_field(out, "rule", request, "request_rule");
	print_line(out, "waits", "since %.19sZ, and is refused at %.19sZ", since, expires);
}

void pc_provenance_print(FILE *out, const json_t *request)
{
	const json_t *p = json_object_get(request, "provenance");
	bool is_tainted = pc_json_flag(p, "tainted");
	__free char *cause = pc_text_get(p, "cause");

	print_request(out, request);
	print_line(out, "tainted", "%s", !is_tainted ? "no" : *cause ? cause : "yes");
	print_takings(out, "foreign", "foreign", json_object_get(p, "foreign"),
		      pc_json_number(p, "foreign_count"));
	print_takings(out, "secrets", "secret", json_object_get(p, "secrets"),
		      pc_json_number(p, "secrets_count"));
	if (!pc_json_flag(p, "complete"))
		print_line(out, "warning", "the record is not complete, so it may have taken more");
}
