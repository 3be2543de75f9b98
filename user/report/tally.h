/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Rows that are summed up by key, in bounded memory, and the strings that go into them. */
#pragma once

#include "base/memory.h"

#define PC_TALLY_ROWS 5000

struct pc_tally_table {
	json_t *rows;	  /* by key, in the order in which they came */
	json_t *shares;	  /* how many of them each session began */
	int64_t left_out; /* events that found no room */
};

struct pc_tally_table pc_tally_begin(void);
void pc_tally_clear(struct pc_tally_table *table);

/*
 * Lends the row at @key, which is empty if it is new, or gives NULL if there is no room. One
 * session gets only a share of the room, so that its flood hides nothing of another's.
 */
json_t *pc_tally_row(struct pc_tally_table *table, const char *key, const char *session_id);

/*
 * The rows as a new array, the greatest @key first, and otherwise in the order they came. A row's
 * `weight` serves only this, and is dropped.
 */
json_t *pc_tally_sorted(const struct pc_tally_table *table, const char *key);

/* Adds to the number at @key. A forged @amount can neither lower it nor make it wrap. */
void pc_tally_add(json_t *row, const char *key, int64_t amount);

/* @text, escaped for a terminal. A long one loses its middle, so padding hides no writer's name. */
json_t *pc_tally_text(const char *text);

/*
 * The same for a command that is already quoted. It may be far longer, and if it has to be
 * shortened it becomes a comment, since what is left would do something else.
 */
json_t *pc_tally_command(const char *command);

/* What an event says, as one of those two. */
json_t *pc_tally_subject(const char *type, const json_t *fields);

/* As pc_tally_text, for the string at @key of an event. */
json_t *pc_tally_field(const json_t *fields, const char *key);
