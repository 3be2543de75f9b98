/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Keeps the store's copy of the labels. The kernel's table is the truth. Its journal only says
 * which entries to look at, so labels do not depend on events, and a journal that overflows costs a
 * copy of the whole table but no label.
 */
#pragma once

#include "files/labels.h"
#include "loader/ring.h"
#include "store/labels.h"

struct pc_label_journal {
	struct pc_instance *instance;
	struct pc_store *store;
	struct pc_ring *ring;
	struct pc_labels labels;
	uint64_t position;
	int64_t saved_at;
	unsigned int store_generation;
};

/* Borrows both. The table need not exist yet. */
struct pc_label_journal *pc_label_journal_new(struct pc_instance *instance, struct pc_store *store);
void pc_label_journal_free(struct pc_label_journal *journal);

/* Stores every change to the labels so far. */
int pc_label_journal_save(struct pc_label_journal *journal);

/* Stores one batch if enough has changed, or long enough ago. It does not wait for the store. */
int pc_label_journal_save_if_due(struct pc_label_journal *journal);

/* The rest run inside a transaction. */

/* Brings a store that has been replaced up to date; see label_backup.h. */
int pc_label_journal_catch_up(struct pc_label_journal *journal);

/* Puts a filesystem's labels into the kernel, unless they are there. */
int pc_label_journal_restore(struct pc_label_journal *journal,
			     const struct pc_filesystem_row *filesystem);

/* From the second @since on, writes to the filesystem may lack their labels. */
int pc_label_journal_open_gap(struct pc_label_journal *journal, uint32_t filesystem,
			      uint64_t since);

/* Makes all that the session wrote foreign, in the kernel and the store, or takes that back. */
int pc_label_journal_distrust(struct pc_label_journal *journal, uint64_t session, bool distrusted);

/* The same for the kernel alone. Returns false if that has no labels at present. */
int pc_label_journal_distrust_now(struct pc_label_journal *journal, uint64_t session,
				  bool distrusted);
