/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A summary for people. In each format, what came from outside stays text. */
#pragma once

#include "store/events.h"

/* Few enough to read, and to keep Markdown under the 1 MiB that CI services take. */
#define PC_REPORT_ROWS 20

void pc_report_text(FILE *out, const json_t *summary);
void pc_report_markdown(FILE *out, const json_t *summary);

/* Reads the events of @query, which gave @summary, once more for the page's list. */
int pc_report_html(FILE *out, const json_t *summary, struct pc_store *store,
		   const struct pc_event_query *query);
