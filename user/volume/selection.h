/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Choosing entries of a volume by their writers. A @description is a line of `volume ls --json`. */
#pragma once

#include "base/json.h"
#include "store/store.h"

/* An entry is chosen if it matches any of these, or if there are none. It borrows all of them. */
struct pc_selection {
	json_t *writers; /* by id, the time from which a session's writes are chosen; or NULL */
	json_t *misses;	 /* from pc_selection_read_misses, or NULL */
	bool tainted;	 /* or by a distrusted session, or unrecorded */
	bool unknown, unrecorded;
	const char *top; /* the volume's directory */
};

/* Gives the files that `foreign: miss` has made look absent, each with the writer to blame. */
int pc_selection_read_misses(struct pc_store *store, json_t **misses);

bool pc_selection_takes_all(const struct pc_selection *selection);
bool pc_selection_takes(const struct pc_selection *selection, const json_t *description);

/* Whether it is chosen for its @name, or else for its content. */
bool pc_selection_takes_part(const struct pc_selection *selection, const json_t *description,
			     bool name);

/* Whether each writer of its content is chosen, the unseen ones too. */
bool pc_selection_takes_wholly(const struct pc_selection *selection, const json_t *description);

/* Whether one of its `writers`, or a former one in that form, is chosen, tainted or distrusted. */
bool pc_selection_suspects(const struct pc_selection *selection, const json_t *description,
			   const json_t *writer);
