/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Files that a session should not see without consequence. These work on work->file.place. */
#pragma once

#include "file/volume_lookup.h"

/*
 * Returns whether it is a secret or below one. That one is then work->file.secret, and
 * work->file.lookup.
 */
bool pc_secret_find(struct pc_work *work);

/* Reports the reading of the secret just found, and responds. */
pc_void pc_secret_read(struct pc_work *work);
