/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Stored events as lines of output. Each is one line, whatever the monitored process wrote. */
#pragma once

#include "events/types.h"

#define PC_SCHEMA_VERSION 1

struct pc_table {
	FILE *out;
	bool color;
	int name_width; /* grows when a longer name comes */
};

/*
 * These are pc_event_visitors for a FILE and a pc_table. They fail with -EPIPE if it cannot be
 * written.
 */
int pc_render_json(const struct pc_event_row *event, void *file);
int pc_render_text(const struct pc_event_row *event, void *context);

json_t *pc_render_fields(const struct pc_event_row *event);

/* What happened, in a few words. */
char *pc_render_subject(const char *type, const json_t *fields);

/* Where a session came from, by its @labels: as in "acme/app, pull request 7". It may be "". */
char *pc_render_source(const json_t *labels);

/* The `cause` of a taint, from its `chain`. */
char *pc_render_cause(const json_t *chain);

/* VOLUME:PATH. */
char *pc_render_place(const json_t *fields);

/* comm[pid], or "-". */
char *pc_render_process(const json_t *fields);

/* The words of the list at @key, quoted for a shell. */
char *pc_render_command(const json_t *object, const char *key);
