/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Choosing entries of a volume by their writers. A @description is a line of `volume ls --json`. */
#pragma once

#include "base/json.h"

/* An entry is chosen if it matches any of these, or if there are none. */
struct pc_selection {
	PC_VEC(uint64_t) writers;
	bool tainted; /* or by a distrusted session, or unrecorded */
	bool unknown;
};

bool pc_selection_takes(const struct pc_selection *selection, const json_t *description);

/* Whether it is chosen for its @name, or else for its content. */
bool pc_selection_takes_part(const struct pc_selection *selection, const json_t *description,
			     bool name);

/* Whether each writer of its content is chosen, the unseen ones too. */
bool pc_selection_takes_wholly(const struct pc_selection *selection, const json_t *description);
