/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Finding damage in the store, and keeping what can be read of a damaged one. */
#pragma once

#include "base/memory.h"

/* Reads all of it. Fails with -EBADMSG if it is damaged. */
int pc_store_check(const char *state_dir);

struct pc_recovery {
	char *aside; /* where the damaged file is now; the caller frees it */
	int64_t events, lost_events;
	pc_strings incomplete; /* tables */
};

/* Puts a new store in its place, with all that can be read. On failure the old one stays. */
int pc_store_recover(const char *state_dir, struct pc_recovery *recovery);
