/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Going through the stored events that pass a filter, in some order. Every query of events is made
 * of this.
 *
 * A scan has no transaction open between its steps, so its caller may block, as on a pager. It has
 * the events that were there when it began, less any that have expired since.
 */
#pragma once

#include "store/block.h"
#include "store/database.h"

/* Fields left at zero match everything. */
struct pc_scan_filter {
	uint64_t session;
	const json_t *sessions; /* an array of ids, as numbers */
	pc_kinds kinds;
	struct pc_event_keys keys; /* with a writer, summed reads come as reads from it too */
	bool or_below;		   /* subjects that are paths below keys.subject match too */
	int64_t after, last;	   /* ids */
	int64_t since, until;	   /* times */

	enum pc_event_order order; /* PC_BY_SEQ needs a `session` */
	bool backwards;
	int64_t needed; /* the caller will take no more events than this */
};

struct pc_scan;

/* Borrows what @filter points to. */
int pc_scan_new(struct pc_store *store, const struct pc_scan_filter *filter, struct pc_scan **scan);
void pc_scan_free(struct pc_scan *scan);

static inline void pc_scan_free_at(struct pc_scan **scan)
{
	pc_scan_free(*scan);
}

#define __scan __cleanup(pc_scan_free_at)

/* Returns 1 with an event, or 0 at the end. It lasts until the next step, or until one is added. */
int pc_scan_next(struct pc_scan *scan, const struct pc_event_row **event);

/* The same for an event that it has passed. 0 says that it has expired. */
int pc_scan_go_to(struct pc_scan *scan, int64_t id, const struct pc_event_row **event);

/* Of that event: its keys, and about how many bytes it takes in the store. */
const struct pc_event_keys *pc_scan_keys(struct pc_scan *scan);
size_t pc_scan_size(const struct pc_scan *scan);

/* Takes all the steps. A failure of @visit ends it. */
int pc_scan_each(struct pc_store *store, const struct pc_scan_filter *filter,
		 pc_event_visitor *visit, void *context);
