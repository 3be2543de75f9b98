/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The file of `run --events`. */
#pragma once

#include "confine/identity.h"
#include "store/store.h"

struct pc_events_file {
	FILE *stream; /* NULL if there is none */
	const char *path;
	const struct pc_identity *owner; /* set if we made the file */
	bool written;
};

/* Call before the command starts, so that a bad path stops it. An old file is left as it is. */
int pc_events_file_open(struct pc_events_file *file, const char *path,
			const struct pc_identity *user);

/* Replaces the contents with the session's events, or for a @session of 0, with nothing. */
int pc_events_file_write(struct pc_events_file *file, struct pc_store *store, uint64_t session);

/* Removes a file that we made and never wrote. */
void pc_events_file_close(struct pc_events_file *file);
