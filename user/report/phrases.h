/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The report's words for what a summary holds. The caller frees each string. */
#pragma once

#include "base/memory.h"

/* As in "1 event" and "12,000 events". */
char *pc_phrase_count(int64_t count, const char *noun);

/* Sentences on the whole, with no text from outside. */
char *pc_phrase_headline(const json_t *summary);
char *pc_phrase_record(const json_t *summary);
char *pc_phrase_span(const json_t *summary);

/* How the rows of alerts add up to the total, or NULL if they hold them all. */
char *pc_phrase_other_alerts(const json_t *summary);

/* What follows an origin's name and id, as the @parts of a sentence that outline.h describes. */
void pc_phrase_origin(json_t *parts, const json_t *origin);

/* Such a sentence, whole, for a summary's `reach`. */
json_t *pc_phrase_reach(const json_t *reach);

/* Cells with no text from outside. */
char *pc_phrase_number(const json_t *row, const char *key);
char *pc_phrase_size(const json_t *row, const char *key);
char *pc_phrase_time(const json_t *row, const char *key);
char *pc_phrase_outcome(const json_t *row, const char *key);
char *pc_phrase_verdict(const json_t *row, const char *key);
char *pc_phrase_exposure(const json_t *row, const char *key);
char *pc_phrase_taking(const json_t *row, const char *key);

/* Cells with some. */
char *pc_phrase_alert(const json_t *row, const char *key);
char *pc_phrase_reason(const json_t *row, const char *key);
char *pc_phrase_writer(const json_t *row, const char *key);
char *pc_phrase_list(const json_t *row, const char *key);
char *pc_phrase_steps(const json_t *row, const char *key);
char *pc_phrase_requests(const json_t *row, const char *key);
char *pc_phrase_paths(const json_t *row, const char *key);
