/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A store that has been lost, damaged or put back from a backup must not make files trusted.
 *
 * So the numbering of the labels, and a serial that moves with each session, are also kept beside
 * the store and with the pins. A store whose serial is behind gets the numbering back, and the
 * labels too where the kernel still has them. Where it has not, the filesystem gets a gap.
 */
#pragma once

#include "loader/instance.h"
#include "store/labels.h"

/*
 * Call before labels or their numbers are used, in a transaction. Returns whether the kernel's
 * table has to be copied.
 */
int pc_label_backup_restore(const struct pc_instance *instance, struct pc_store *store);

/* Call afterwards, in a transaction. */
int pc_label_backup_save(const struct pc_instance *instance, struct pc_store *store);

/* Whether the store has labels and no backup, as one from an earlier version has. */
bool pc_label_backup_is_missing(const struct pc_instance *instance, struct pc_store *store);
