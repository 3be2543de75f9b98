/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The entries of a volume behind a URL. The server is never asked: labels know a path only by its
 * hash, so the paths come from the stored events.
 */
#pragma once

#include "volume/listing.h"

/* Visits the chosen ones among those that have a label, a directory before what is in it. */
int pc_url_entries_walk(struct pc_listing *s, pc_listing_visitor *visit, void *context);

/* Clears what is chosen of an entry's labels. */
int pc_url_entry_accept(struct pc_listing *s, const struct pc_listing_entry *entry);

/* Why a gap in the server's labels has to stay open when @entry is accepted, or NULL. */
const char *pc_url_entry_obstacle(const struct pc_listing *s, const struct pc_listing_entry *entry);
