/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The kernel's table of labels, from user space. */
#pragma once

#include <fts.h>

#include "loader/instance.h"
#include "pc/tables.h"

struct pc_labels {
	int table, identify, change;
};

#define PC_LABELS_INIT     \
	{                  \
		-1, -1, -1 \
	}

/* PC_PROGS_LABELS has to be loaded. Close it after a failure too. */
int pc_labels_open(struct pc_labels *labels, const struct pc_instance *instance);
void pc_labels_close(struct pc_labels *labels);

#define __labels __cleanup(pc_labels_close)

/* Returns whether there is such an entry. */
bool pc_labels_get(const struct pc_labels *labels, const struct pc_label_key *key,
		   struct pc_label *label);

/* For filling the table from the store. Returns whether there was room. */
bool pc_labels_put(const struct pc_labels *labels, const struct pc_label_key *key,
		   const struct pc_label *label);

int pc_labels_stat(const struct pc_labels *labels, int fd, const struct pc_traced_fs *fs,
		   struct pc_inode_stat *stat);

int pc_labels_change(const struct pc_labels *labels, const struct pc_relabel *request);

/*
 * The hash of @name in @object, as the programs have it. That of "" is the object's id in events.
 */
uint64_t pc_labels_hash(const struct pc_traced_fs *fs, const struct pc_object *object,
			const char *name);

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
 * Visits the files of a volume as the programs know them, following no link and no mount. Fails if
 * part of the tree cannot be read. The working directory is each entry's own until it returns. With
 * @twice, a directory that is entered comes again after what is in it, as FTS_DP.
 */
int pc_walk(const struct pc_labels *labels, const char *path, const struct pc_traced_fs *fs,
	    bool twice, pc_walk_visitor *visit, void *context);
