/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Whose work goes with a file into quarantine, although they are not to blame. */
#pragma once

#include "volume/listing.h"

/* Warns if a trusted session wrote the file too, or if its path was in use before any session. */
int pc_bystanders_warn(struct pc_listing *listing, const struct pc_listing_entry *entry);
