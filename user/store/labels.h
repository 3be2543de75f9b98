/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The store's copy of the kernel's labels, and the numbers that they are made of. */
#pragma once

#include "pc/label.h"
#include "store/store.h"

struct pc_filesystem_row {
	uint32_t number;
	uint64_t hash_key[2];
	uint64_t gap;
};

/*
 * Finds the filesystem of this name, or adds it. With a @boot, it is forgotten after that one. If
 * its files are now told apart by another @scheme, no label matches, and all time is a gap.
 */
int pc_store_filesystem(struct pc_store *store, const char *name, const char *boot, int64_t scheme,
			struct pc_filesystem_row *row);

/* Keeps the earlier of two gaps. A @gap of 0 closes it. */
int pc_store_set_gap(struct pc_store *store, uint32_t filesystem, uint64_t gap);

/* Removes what is known of filesystems that lasted only for a boot other than @boot. */
int pc_store_forget_filesystems(struct pc_store *store, const char *boot);

/*
 * The directories that have been volumes: their paths from the filesystem's root, and handles or
 * "".
 */
int pc_store_put_volume_dir(struct pc_store *store, uint32_t filesystem, const char *path,
			    const char *handle, bool exists);
int pc_store_volume_dirs(struct pc_store *store, uint32_t filesystem, pc_strings *paths,
			 pc_strings *handles);

/* How many directories have been a volume at @path, on whichever filesystem. */
int pc_store_count_volume_dirs(struct pc_store *store, const char *path, int64_t *count);

/* Finds the group's number, or gives it one. */
int pc_store_group(struct pc_store *store, const char *name, uint32_t *number);

/* Appends {name, number} for each group whose name begins with @prefix. */
int pc_store_groups(struct pc_store *store, const char *prefix, json_t *rows);

/*
 * The numbering is all that gives labels their meaning: filesystems, their volumes, groups, and who
 * is distrusted. Merging prefers what @numbering says.
 */
int pc_store_get_numbering(struct pc_store *store, json_t **numbering);
int pc_store_merge_numbering(struct pc_store *store, const json_t *numbering);

/* Appends {number} for each filesystem. */
int pc_store_filesystems(struct pc_store *store, json_t *rows);

/* Kept like a ring's position: when a session with volumes last began. See files/label_backup.h. */
#define PC_LABELS_SERIAL "labels"
#define PC_LABELS_DAMAGED 1 /* the serial of a recovered store that lacks some of them */

/* Notes that labels have been lost in volumes that cannot be named, and tells whether they have. */
int pc_store_suspect_new_volumes(struct pc_store *store, const char *boot);
int pc_store_is_new_volume_suspect(struct pc_store *store, uint32_t filesystem);

/* A NULL @label removes the entry. */
int pc_store_put_label(struct pc_store *store, const struct pc_label_key *key,
		       const struct pc_label *label);
int pc_store_clear_labels(struct pc_store *store, uint32_t filesystem);

typedef int pc_label_visitor(const struct pc_label_key *key, const struct pc_label *label,
			     void *context);

/* Those of a filesystem, or with @object just that one's. A failure ends the walk. */
int pc_store_each_label(struct pc_store *store, uint32_t filesystem, const struct pc_object *object,
			pc_label_visitor *visit, void *context);
