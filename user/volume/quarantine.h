/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Moving entries aside, bringing them back, and clearing their labels. None of these deletes data.
 */
#pragma once

#include "volume/listing.h"

/* Told of each entry that has been dealt with, or with @problem, left where it is. */
typedef int pc_volume_change_visitor(const json_t *description, const char *problem, void *context);

struct pc_volume_change {
	bool dry_run;
	/* Called before an entry is changed, so that no change is ever without its record. */
	int (*announce)(const json_t *description, void *context);
	pc_volume_change_visitor *tell;
	void *context;
};

/* A directory is moved only once it is empty, as the rest in it is not to blame. */
int pc_volume_quarantine(struct pc_listing *listing, const struct pc_volume_change *change);

/* Nothing that has taken an entry's place is replaced. */
int pc_volume_restore(struct pc_listing *listing, const struct pc_volume_change *change);

int pc_volume_accept(struct pc_listing *listing, const struct pc_volume_change *change);

/* Appends the chosen entries that are in quarantine, the newest first. */
int pc_volume_quarantined(struct pc_listing *listing, json_t *entries);
