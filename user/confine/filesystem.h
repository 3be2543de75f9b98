/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Making all but a command's places read-only, in its own mount namespace. Root in the session has
 * no right to change a mount, and in a user namespace of its own finds these locked. Landlock's
 * rules for files would do more, but they forbid all mounting, and so the sandboxes that agents
 * bring along.
 */
#pragma once

#include "confine/places.h"

/* Call it before anything is hidden. It also closes the ways to leave a note that are not files. */
int pc_filesystem_make_read_only(const struct pc_places *places);

/* Call it last: what stays in sight within a private place is taken along as it then is. */
int pc_filesystem_make_private(const struct pc_places *places);
