// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/source.h"
#include "forensics/exposure.h"
#include "forensics/lineage.h"
#include "forensics/trace_output.h"
#include "store/sessions.h"

struct options {
	const char *session, *format, *limit;
	struct pc_source source;
	bool json, exposed;
};

/* Ids, which unlike names mean one session for good. */
static void print_exposed(const json_t *trace, bool json)
{
	json_auto_t *exposed = json_object(), *list = json_array();
	json_t *item;
	size_t i;

	pc_exposure_of_trace(trace, exposed);
	json_array_foreach(json_object_get(trace, "sessions"), i, item) {
		if (!json_object_get(exposed, pc_json_string(item, "session_id")))
			continue;
		if (json)
			json_array_append(list, item);
		else
			puts(pc_json_string(item, "session_id"));
	}
	if (json)
		pc_cli_print_json(json_incref(list));
}

static int parse_request(const struct options *options, const char *format, char **operands,
			 struct pc_lineage_request *request)
{
	uint64_t limit = options->exposed ? SIZE_MAX : PC_LINEAGE_LIMIT;

	if (!operands[0] == !options->session)
		return pc_fail(
			EINVAL,
			"trace needs either a PATH or --session; see 'portcullis trace --help'");
	if (strcmp(format, "tree") != 0 && strcmp(format, "json") != 0 &&
	    strcmp(format, "dot") != 0)
		return pc_fail(EINVAL, "--format '%.80s' is not known; use tree, json or dot",
			       format);
	if (options->limit && !pc_text_number(options->limit, SIZE_MAX, &limit))
		return pc_fail(EINVAL, "--limit '%.80s' is not a number", options->limit);
	*request = (struct pc_lineage_request){ operands[0], 0, limit, options->exposed };
	return 0;
}

static int trace(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const char *format = options->format ?: options->json ? "json" : "tree";
	__session_row struct pc_session_row row = { 0 };
	__host struct pc_host host = { 0 };
	struct pc_lineage_request request;
	json_auto_t *result = NULL;

	PC_TRY(parse_request(options, format, operands, &request));
	PC_TRY(pc_source_open(&host, &options->source, true));
	if (options->session)
		PC_TRY(pc_store_find_writer(host.store, options->session, &row));
	request.session = row.id;
	PC_TRY(pc_lineage_trace(host.store, &request, &result));
	if (options->exposed)
		print_exposed(result, !strcmp(format, "json"));
	else if (!strcmp(format, "json"))
		pc_cli_print_json(json_incref(result));
	else
		(strcmp(format, "dot") ? pc_trace_print_tree : pc_trace_print_dot)(stdout, result);
	return 0;
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_trace = {
	.name = "trace",
	.operands = "[PATH | URL | VOLUME:PATH]",
	.summary = "Show who wrote a file, who took it, and what they did next",
	.details =
		"The path need not exist any more. With --session, it shows whose work a session took,\n"
		"and who took its own.\n",
	.options =
		(const struct pc_option[]){
			{ "session", 0, "SESSION", PC_OPTION_VALUE, AT(session),
			  "start from a session in place of a path" },
			{ "exposed", 0, NULL, PC_OPTION_FLAG, AT(exposed),
			  "print just the ids of the sessions that it reached" },
			{ "format", 0, "FORMAT", PC_OPTION_VALUE, AT(format),
			  "tree (the default), json, or dot for Graphviz" },
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json), "the same as --format json" },
			{ "limit", 0, "N", PC_OPTION_VALUE, AT(limit),
			  "follow at most N steps each way (default: 500; with --exposed, all)" },
			PC_SOURCE_OPTIONS(AT(source)),
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = PC_AT_MOST_ONE,
	.run = trace,
};
