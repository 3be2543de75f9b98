/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Moving entries aside, bringing them back, and clearing their labels. None of these deletes data.
 */
#pragma once

#include "volume/listing.h"

/* Told of each entry that has been dealt with, or with @problem, left where it is. */
typedef int pc_cleaning_visitor(const json_t *description, const char *problem, void *context);

struct pc_cleaning {
	bool dry_run;
	pc_cleaning_visitor *tell;
	void *context;
};

/* A directory is moved only once it is empty, as the rest in it is not to blame. */
int pc_volume_quarantine(struct pc_survey *survey, const struct pc_cleaning *cleaning);

/* Nothing that has taken an entry's place is replaced. */
int pc_volume_restore(struct pc_survey *survey, const struct pc_cleaning *cleaning);

int pc_volume_accept(struct pc_survey *survey, const struct pc_cleaning *cleaning);

/* Appends the chosen entries that are in quarantine, the newest first. */
int pc_volume_quarantined(struct pc_survey *survey, json_t *entries);
