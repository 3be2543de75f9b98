/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sorting a trace's sessions into those that took real work, and those that shared an index. */
#pragma once

#include "store/store.h"

/* Whether the edge exposed its far end, which a denial, a miss and a shared host do not. */
bool pc_edge_exposes(const json_t *edge);

/* How the work passed, in words: as in "read cache:note and 3 more, trusted". */
char *pc_edge_tell(const json_t *edge);

/* The read that matters most on the edge, which is the edge itself if it has not been weighed. */
const json_t *pc_edge_chief(const json_t *edge);

/* Sorts an array of edges so that those by an unexpected name come first. */
void pc_edges_sort(json_t *edges);

/* Marks the `main` edges, and gives downstream sessions their `exposure` and `conduct`. */
int pc_reach_mark(struct pc_store *store, json_t *trace);

/*
 * {session, edge, stands_out} for each session in one direction, by its main edge or else its
 * first. Those with a main edge come first, and then those that stand out all the same.
 */
json_t *pc_reach_list(const json_t *trace, bool down);
