/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The rows that a scan of the fleet's events goes through. They come in pages that grow, each from
 * where the last one ended, so nothing stays open on the server, and a scan goes on after a
 * restart.
 */
#pragma once

#include "fleet/record_parts.h"

enum pc_fleet_column {
	PC_ROW_ID,
	PC_ROW_TIME,
	PC_ROW_NANOSECONDS,
	PC_ROW_SESSION,
	PC_ROW_SEQ,
	PC_ROW_KIND,
	PC_ROW_TYPE,
	PC_ROW_VERDICT,
	PC_ROW_FIELDS,
	PC_ROW_OTHER_WRITERS,
	PC_ROW_SUBJECT, /* these come only with a whole session */
	PC_ROW_OBJECT,
	PC_ROW_WRITER,
};

/* $1 says whether to infer writers, and $2 is the writer that is looked for, or 0. */
#define PC_FLEET_ROW                                                                                        \
	"id, time, nanoseconds, session, seq, kind, type, verdict, fields, CASE WHEN"                       \
	" writer IS NULL AND counts_as = 'read' AND $1 > 0 OR $2 NOT IN (0, writer) AND writer IS NOT NULL" \
	" THEN other_writers(e::event_rows, $2) END"

/* It starts out zeroed. It can have rows that the filter's times and writer rule out. */
struct pc_fleet_page {
	struct pc_fleet_answer *answer;
	PC_VEC(int) order; /* the rows of `answer` that belong to it */
	int64_t size;	   /* that was asked for */
	bool is_last, has_common_subject;
};

int pc_fleet_page_first(struct pc_fleet_record *record, const struct pc_scan_filter *filter,
			struct pc_fleet_page *page);
int pc_fleet_page_next(struct pc_fleet_record *record, const struct pc_scan_filter *filter,
		       struct pc_fleet_page *page);
void pc_fleet_page_clear(struct pc_fleet_page *page);

int64_t pc_fleet_row_time(const PGresult *rows, int row);

/* See record_sessions.c. Returns whether it has made the page, which is then the only one. */
int pc_fleet_page_from_session(struct pc_fleet_record *record, const struct pc_scan_filter *filter,
			       struct pc_fleet_page *page);

/* Remembers its session for a while, in case it is asked for by its id. */
void pc_fleet_page_note_event(struct pc_fleet_record *record, const struct pc_event_row *event);
