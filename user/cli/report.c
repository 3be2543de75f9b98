// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>
#include <string.h>

#include "cli/filter.h"
#include "report/formats.h"
#include "report/summary.h"
#include "store/sessions.h"

struct options {
	const char *session, *trace, *since, *until, *format;
	struct pc_session_options sessions;
	struct pc_source source;
	bool json;
};

static int check_format(const struct options *options, const char *format)
{
	static const char *const known[] = { "text", "markdown", "html", "json" };

	if (options->json && strcmp(format, "json") != 0)
		return pc_fail(EINVAL, "--json and --format '%.80s' disagree; give one", format);
	for (size_t i = 0; i < PC_COUNT(known); i++)
		if (!strcmp(format, known[i]))
			return 0;
	return pc_fail(EINVAL, "--format '%.80s' is not known; use text, markdown, html or json",
		       format);
}

static int write_report(struct pc_store *store, const struct pc_event_query *query,
			uint64_t subject, const char *format)
{
	json_auto_t *summary = NULL;

	PC_TRY(pc_report_summarize(store, query, subject, &summary));
	if (!strcmp(format, "html"))
		return pc_report_html(stdout, summary, store, query);
	if (!strcmp(format, "json"))
		pc_cli_print_json(json_incref(summary));
	else
		(strcmp(format, "text") ? pc_report_markdown : pc_report_text)(stdout, summary);
	return 0;
}

static int report(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const char *format = options->format ?: options->json ? "json" : "text";
	__session_row struct pc_session_row row = { 0 };
	__host struct pc_host host = { 0 };
	__session_filter struct pc_session_filter sessions = { 0 };
	struct pc_event_query query = { .sessions = &sessions };

	PC_TRY(check_format(options, format));
	PC_TRY(pc_cli_parse_sessions(&options->sessions, &sessions));
	PC_TRY(pc_filter_parse_span(options->since, options->until, &query.since, &query.until));
	if (options->until && query.since > query.until)
		return pc_fail(EINVAL, "--since is later than --until");
	PC_TRY(pc_source_open(&host, &options->source, true));
	if (options->trace)
		PC_TRY(pc_cli_trace_sessions(host.store, options->trace, options->session,
					     &sessions, &row.id));
	else if (options->session)
		PC_TRY(pc_store_find_session(host.store, options->session, &row));
	query.session = options->trace ? 0 : row.id;
	return write_report(host.store, &query, row.id, format);
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_report = {
	.name = "report",
	.summary = "Sum up what happened, as text, Markdown or one HTML page",
	.details = "TIME is RFC 3339, a date, or a time ago such as 10m, 2h or 7d.\n",
	.options =
		(const struct pc_option[]){
			{ "session", 0, "SESSION", PC_OPTION_VALUE, AT(session),
			  "only this id, or the newest session of this name" },
			PC_OPTION_TRACE(AT(trace)),
			PC_SESSION_OPTIONS(AT(sessions)),
			{ "since", 0, "TIME", PC_OPTION_VALUE, AT(since),
			  "only from this time on" },
			{ "until", 0, "TIME", PC_OPTION_VALUE, AT(until), "only up to this time" },
			{ "format", 0, "FORMAT", PC_OPTION_VALUE, AT(format),
			  "text (the default), markdown, html or json" },
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json), "the same as --format json" },
			PC_SOURCE_OPTIONS(AT(source)),
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = report,
};
