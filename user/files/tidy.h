/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Labels of names that were removed from outside any session, and so unseen. */
#pragma once

#include "files/labels.h"
#include "session/host.h"

/*
 * Drops the labels of names that the directory @fd no longer has. Returns whether it is empty. The
 * store's labels have to be up to date.
 */
int pc_label_prune_names(struct pc_host *host, const struct pc_labels *labels, int fd,
			 const struct pc_traced_fs *fs, const struct pc_inode_stat *directory);

/*
 * The same for a volume's own directory, if it has been changed. An empty one gets a clean label.
 */
int pc_label_prune_root(struct pc_host *host, int fd, const struct pc_traced_fs *fs,
			uint32_t volume_id);
