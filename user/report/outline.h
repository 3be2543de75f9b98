/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A summary put into words and tables, once for all formats. */
#pragma once

#include "base/memory.h"

/*
 * {headline, origins, record, span, sections}. A section is {id, title, empty, notes, columns,
 * rows}, a column {title, kind}, and a row {cells, session_id, writer_id}; there are at most @limit
 * of those. An origin is a sentence in parts, of which every second one is text from outside. The
 * first is about the summary's `reach`, if it has one.
 *
 * Otherwise only cells hold such text, and only those of the kinds `text`, `command` and `detail`.
 * The others are `word` and `number`. A detail is long and often empty, so it may go on a line of
 * its own.
 */
json_t *pc_report_outline(const json_t *summary, size_t limit);

bool pc_column_is(const json_t *column, const char *kind);
const char *pc_row_cell(const json_t *row, size_t column);
