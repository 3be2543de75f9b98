/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Closing a gap in a filesystem's labels. While it is open, the kernel distrusts every file that
 * has changed since and has no label to match. Here each of those gets a label that says so. If the
 * table was full, the labels of files that are gone are dropped first.
 */
#pragma once

#include "files/filesystems.h"

/* Does nothing if there is no gap. On failure it stays open. */
int pc_label_repair(struct pc_host *host, const struct pc_filesystems *filesystems,
		    const struct pc_used_filesystem *used);
