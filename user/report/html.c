// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The page is a fixed style sheet and script, and two blocks of JSON from which the script builds
 * all else. Its security policy names the first two by their hashes, and allows nothing more.
 */
#include <resolv.h>
#include <sha2.h>
#include <string.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/progress.h"
#include "base/text.h"
#include "events/render.h"
#include "report/formats.h"
#include "report/outline.h"
#include "report/tally.h"

#define NEWEST_EVENTS 200000
#define OLDER_ALERTS 50000

#define PART(file) PC_EMBEDDED_FILE("user/report/page/" file)

PC_EMBED(pc_page_style, PART("page.css"));
PC_EMBED(pc_page_script,
	 PART("base.js") PART("focus.js") PART("tables.js") PART("zoom.js") PART("timeline.js")
		 PART("layout.js") PART("graph.js") PART("events.js") PART("page.js"));

struct listing {
	FILE *out;
	json_t *sessions; /* their places in the summary, by id */
	struct pc_progress progress;
	int64_t total, seen, listed;
};

static char *hash_of(const char *text)
{
	uint8_t sum[SHA256_DIGEST_LENGTH];
	char encoded[2 * sizeof(sum)];
	SHA2_CTX context;

	SHA256Init(&context);
	SHA256Update(&context, (const uint8_t *)text, strlen(text));
	SHA256Final(sum, &context);
	b64_ntop(sum, sizeof(sum), encoded, sizeof(encoded));
	return pc_format("'sha256-%s'", encoded);
}

/* Only '<' can end a script element, or begin a comment in one. */
static void put_json(FILE *out, json_t *value)
{
	json_auto_t *owned = value;
	__free char *text = pc_json_dump(owned);
	char *rest = text;

	fputs(strsep(&rest, "<"), out);
	while (rest)
		fprintf(out, "\\u003c%s", strsep(&rest, "<"));
}

static json_t *row_of(const struct listing *l, const struct pc_event_row *event)
{
	json_auto_t *fields = pc_render_fields(event), *id = pc_json_from_id(event->session);
	json_t *place = json_object_get(l->sessions, json_string_value(id) ?: "");
	json_t *writer = json_object_get(l->sessions, pc_json_string(fields, "writer_id"));
	__free char *process = pc_render_process(fields);

	return json_pack("[I,o,o,o,i,o,o,o,O*]", (json_int_t)(event->time / PC_MILLISECOND),
			 json_incref(place) ?: pc_tally_text(event->session_name),
			 pc_tally_text(event->type), pc_tally_text(event->verdict), event->alert,
			 pc_tally_text(process), pc_tally_subject(event->type, fields),
			 pc_tally_field(fields, "reason"), writer);
}

static int list_event(const struct pc_event_row *event, void *context)
{
	struct listing *l = context;
	bool older = ++l->seen <= l->total - NEWEST_EVENTS;

	pc_progress_step(&l->progress, l->seen, (double)l->seen / (double)(l->total ?: 1));
	/* Live sessions may have added events since the summary. */
	if (l->seen > l->total)
		return 0;
	if (older && (!event->alert || l->listed >= OLDER_ALERTS))
		return 0;
	fputs(l->listed++ ? ",\n" : "", l->out);
	put_json(l->out, row_of(l, event));
	return ferror(l->out) ? pc_fail(EPIPE, "cannot write the report") : 0;
}

static void put_head(FILE *out)
{
	__free char *style = hash_of(pc_page_style), *script = hash_of(pc_page_script);

	fprintf(out,
		"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"style-src %s; script-src %s; base-uri 'none'; form-action 'none'; "
		"require-trusted-types-for 'script'\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<title>portcullis report</title>\n<style>%s</style>\n</head>\n<body>\n"
		"<noscript>This page needs JavaScript. The text and Markdown formats do not."
		"</noscript>\n",
		style, script, pc_page_style);
}

int pc_report_html(FILE *out, const json_t *summary, struct pc_store *store,
		   const struct pc_event_query *query)
{
	json_auto_t *places = json_object();
	struct listing l = { out, places, pc_progress_begin("listing"),
			     pc_json_number(json_object_get(summary, "totals"), "events") };
	struct pc_event_query again = *query;
	json_t *session;
	int result;
	size_t i;

	json_array_foreach(json_object_get(summary, "sessions"), i, session)
		json_object_set_new(places, pc_json_string(session, "session_id"),
				    json_integer((json_int_t)i));
	put_head(out);
	fputs("<script type=\"application/json\" id=\"report-data\">", out);
	put_json(out, json_pack("{s:O,s:o}", "summary", summary, "outline",
				pc_report_outline(summary, SIZE_MAX)));
	fputs("</script>\n<script type=\"application/json\" id=\"event-data\">[", out);
	result = pc_store_query_events(store, &again, list_event, &l);
	pc_progress_end(&l.progress);
	PC_TRY(result);
	fprintf(out, "]</script>\n<script>%s</script>\n</body>\n</html>\n", pc_page_script);
	return 0;
}
