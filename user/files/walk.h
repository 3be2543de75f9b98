/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Visiting the files of a volume as the programs know them. No link is followed, and no mount. */
#pragma once

#include <fts.h>

#include "files/labels.h"

struct pc_walk_entry {
	FTSENT *file; /* a directory comes before what is in it; its fts_number is the visitor's */
	int fd;	      /* O_PATH */
	struct pc_inode_stat stat;
	bool labelled;
	struct pc_label head;
};

/* Returns 1 to leave out what is in a directory. A failure ends the walk. */
typedef int pc_walk_visitor(const struct pc_walk_entry *entry, void *context);

/*
 * Fails if part of the tree cannot be read. The working directory is each entry's own until it
 * returns. With @twice, a directory that is entered comes again after what is in it, as FTS_DP.
 */
int pc_walk(const struct pc_labels *labels, const char *path, const struct pc_traced_fs *fs,
	    bool twice, pc_walk_visitor *visit, void *context);
