/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The report's words for what a summary holds. Each returns a new string. */
#pragma once

#include "base/memory.h"

/* As in "1 event" and "12,000 events". */
char *pc_phrase_count(int64_t count, const char *noun);

/* Sentences on the whole, with no text from outside. */
char *pc_phrase_headline(const json_t *summary);
char *pc_phrase_record(const json_t *summary);
char *pc_phrase_span(const json_t *summary);

/* Cells with no text from outside. */
char *pc_phrase_number(const json_t *row, const char *key);
char *pc_phrase_size(const json_t *row, const char *key);
char *pc_phrase_time(const json_t *row, const char *key);
char *pc_phrase_outcome(const json_t *row, const char *key);
char *pc_phrase_verdict(const json_t *row, const char *key);
char *pc_phrase_taking(const json_t *row, const char *key);

/* Cells with some. */
char *pc_phrase_alert(const json_t *row, const char *key);
char *pc_phrase_writer(const json_t *row, const char *key);
char *pc_phrase_files(const json_t *row, const char *key);
