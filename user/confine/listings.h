/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A cover goes when someone outside replaces the file beneath it, as git does with its tokens at
 * each fetch. So the session gets a copy of that directory's listing, with a mount for each entry,
 * in which nothing that happens to the real names shows.
 */
#pragma once

#include "confine/covers.h"
#include "confine/places.h"

/* Call it once the covers are made. It leaves out the directories that the session can change. */
int pc_listings_freeze(const pc_covers *covers, const struct pc_places *places);
