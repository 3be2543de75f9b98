/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Patterns in `trust`. The kernel knows a group only by its number, and a group can be newer than
 * the session that trusts it. So a list of patterns has a number too, and one table that all
 * sessions share says which groups each list matches. Whichever of the two comes second adds the
 * pair.
 */
#pragma once

#include "files/label_journal.h"

/* Sets @number for the patterns among @trust, or to 0 if there are none. */
int pc_trust_add_patterns(const struct pc_label_journal *journal, const pc_strings *trust,
			  uint32_t *number);

/* Sets the @number of the group that a session's writes are about to bear. */
int pc_trust_add_group(const struct pc_label_journal *journal, const char *name, uint32_t *number);
