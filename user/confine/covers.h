/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Hiding a path from a session, making it read-only, or showing another text in its place. The
 * kernel takes a cover away when someone outside replaces or removes what lies beneath it.
 */
#pragma once

#include "sys/mount_view.h"

struct pc_cover {
	char *path;	    /* absolute; its links are followed each time */
	char *text;	    /* NULL to hide it */
	bool only_protects; /* in place of that: it is shown as it is, read-only */
};

typedef PC_VEC(struct pc_cover) pc_covers;

void pc_covers_clear(pc_covers *covers);
#define __covers __cleanup(pc_covers_clear)

/*
 * Covers each way by which @view leads to those of our files, unless it has a cover already.
 * Appends the real paths of the files that have needed one to @covered. What does not exist is left
 * out. After a failure it has still covered all that it could.
 */
int pc_covers_make(const pc_covers *covers, const struct pc_mount_view *view, pc_strings *covered);

/* The same for a visitor, with paths as they are where it is. */
int pc_covers_make_here(const pc_covers *covers, int proc);
