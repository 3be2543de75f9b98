/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Bringing labels back in line with the files, after changes that the programs did not see.
 */
#pragma once

#include "files/filesystems.h"
#include "files/label_journal.h"
#include "files/labels.h"

/*
 * Closes the filesystem's gap, if it has one. While that is open, the kernel distrusts every file
 * that has changed since and has no label to match. Here each of those gets a label that says so.
 * If the table was full, the labels of files that are gone are dropped first.
 */
int pc_label_repair(struct pc_label_journal *journal, const struct pc_filesystems *filesystems,
		    const struct pc_used_filesystem *used);

/*
 * Drops the labels of names that the directory @fd no longer has. Returns whether it is empty. The
 * store's labels have to be up to date.
 */
int pc_label_prune_names(struct pc_label_journal *journal, const struct pc_labels *labels, int fd,
			 const struct pc_traced_fs *fs, const struct pc_inode_stat *directory);

/*
 * The same for a volume's own directory, if it has been changed. An empty one gets a clean label.
 */
int pc_label_prune_root(struct pc_label_journal *journal, int fd, const struct pc_traced_fs *fs,
			uint32_t volume_id);
