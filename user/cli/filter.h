/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The options that choose events, for `tail` and `export`. */
#pragma once

#include <stddef.h>

#include "cli/sessions.h"
#include "cli/source.h"
#include "store/events.h"

struct pc_filter_options {
	const char *session, *since, *until, *last, *path, *host;
	pc_strings types, verdicts;
	struct pc_source source;
	struct pc_session_options sessions;
	bool alerts;
};

#define PC_FILTER_AT(field) offsetof(struct pc_filter_options, field)

/* For a command whose struct of options begins with the one above. */
#define PC_FILTER_OPTIONS                                                                               \
	{ "session",                                                                                    \
	  0,                                                                                            \
	  "SESSION",                                                                                    \
	  PC_OPTION_VALUE,                                                                              \
	  PC_FILTER_AT(session),                                                                        \
	  "only this id, or the newest session of this name" },                                         \
		PC_SESSION_OPTIONS(PC_FILTER_AT(sessions)),                                             \
		{ "type",                                                                               \
		  0,                                                                                    \
		  "TYPE",                                                                               \
		  PC_OPTION_LIST,                                                                       \
		  PC_FILTER_AT(types),                                                                  \
		  "only these types, such as dns,connect" },                                            \
		{ "verdict",                                                                            \
		  0,                                                                                    \
		  "VERDICT",                                                                            \
		  PC_OPTION_LIST,                                                                       \
		  PC_FILTER_AT(verdicts),                                                               \
		  "only allow, deny or audit" },                                                        \
		{ "alerts", 0, NULL, PC_OPTION_FLAG, PC_FILTER_AT(alerts), "only alerts" },             \
		{ "path",                                                                               \
		  0,                                                                                    \
		  "PATH",                                                                               \
		  PC_OPTION_VALUE,                                                                      \
		  PC_FILTER_AT(path),                                                                   \
		  "only at or below this path, or VOLUME:PATH" },                                       \
		{ "host",                                                                               \
		  0,                                                                                    \
		  "HOST",                                                                               \
		  PC_OPTION_VALUE,                                                                      \
		  PC_FILTER_AT(host),                                                                   \
		  "only this name, *.DOMAIN or address" },                                              \
		{ "since", 0, "TIME", PC_OPTION_VALUE, PC_FILTER_AT(since), "only from this time on" }, \
		{ "until", 0, "TIME", PC_OPTION_VALUE, PC_FILTER_AT(until), "only up to this time" },   \
		{ "lines",                                                                              \
		  'n',                                                                                  \
		  "N",                                                                                  \
		  PC_OPTION_VALUE,                                                                      \
		  PC_FILTER_AT(last),                                                                   \
		  "only the last N that match" },                                                       \
		PC_SOURCE_OPTIONS(PC_FILTER_AT(source))

/* A query, and what it points to. */
struct pc_filter {
	struct pc_event_query query;
	struct pc_session_filter sessions;
	json_t *types, *verdicts, *volumes;
	char *path, *host;
};

/* Reads --since and --until, either of which may be NULL. */
int pc_filter_parse_span(const char *since, const char *until, int64_t *start, int64_t *end);

/* Checks the options, and fills in what needs no store. */
int pc_filter_parse(struct pc_filter *filter, const struct pc_filter_options *options);

/* Fills in the rest. -ENOENT: there is no such session yet. */
int pc_filter_resolve(struct pc_filter *filter, const struct pc_filter_options *options,
		      struct pc_store *store);

void pc_filter_clear(struct pc_filter *filter);

#define __filter __cleanup(pc_filter_clear)
