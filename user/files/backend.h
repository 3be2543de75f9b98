/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The two ways to trace files, and the choice between them. */
#pragma once

#include "loader/load.h"
#include "pc/tables.h"

struct pc_backend {
	const char *name;
	enum pc_file_backend id;
	enum pc_prog_group group;
	pc_prog_group_probe *probe;
	const char *limits; /* for people */
};

/* The better one first. */
extern const struct pc_backend pc_backends[2];

/* Loads the first back end that passes its probe, or the one in PORTCULLIS_FILE_BACKEND. */
int pc_backend_choose(struct pc_instance *instance, const struct pc_backend **backend);

/* NULL if there is none of that name. */
const struct pc_backend *pc_backend_named(const char *name);

pc_prog_group_probe pc_probe_file_hooks, pc_probe_file_fsnotify;

/* Begins to load the one that this will choose, if no programs are loaded yet. */
void pc_backend_load_ahead(struct pc_instance *instance);
