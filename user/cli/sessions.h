/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The options and operands that choose sessions. */
#pragma once

#include "cli/command.h"
#include "store/session_filter.h"

struct pc_session_options {
	const char *group;
	pc_strings labels;
};

/* Rows for a command's table. @at is the offset of the struct above. */
#define PC_SESSION_OPTIONS(at)                                                        \
	{ "group",                                                                    \
	  0,                                                                          \
	  "PATTERN",                                                                  \
	  PC_OPTION_VALUE,                                                            \
	  (at) + offsetof(struct pc_session_options, group),                          \
	  "only sessions whose group matches; '*' stops at a slash, '**' does not" }, \
	{                                                                             \
		"label", 0, "KEY=PATTERN", PC_OPTION_LIST,                            \
			(at) + offsetof(struct pc_session_options, labels),           \
			"only sessions with such a label; may be repeated"            \
	}

#define PC_OPTION_TRACE(at)                                                \
	{                                                                  \
		"trace", 0, "SESSION", PC_OPTION_VALUE, at,                \
			"only this session, and all that its work reached" \
	}

/* Clear @filter after a failure too. */
int pc_cli_parse_sessions(const struct pc_session_options *options,
			  struct pc_session_filter *filter);

/*
 * Narrows @filter to the session @traced, whose id this sets, and those that its work reached.
 * @session is the value of --session, which does not go with it.
 */
int pc_cli_trace_sessions(struct pc_store *store, const char *traced, const char *session,
			  struct pc_session_filter *filter, uint64_t *id);

/* Reads the values of --label into an object, or leaves @labels NULL. @value is as in the help. */
int pc_cli_parse_labels(const pc_strings *given, const char *value, json_t **labels);

/* Appends @count words to @names, and for "-", each line of standard input that is not empty. */
int pc_cli_read_sessions(char *const *words, size_t count, pc_strings *names);
