/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The entries of a volume, with their writers. No link is followed, in the operand or below it. */
#pragma once

#include "files/filesystems.h"
#include "files/labels.h"
#include "volume/selection.h"

/* How the name of a directory that holds quarantined entries begins. */
#define PC_QUARANTINE_NAME ".portcullis-quarantine"

typedef PC_VEC(struct pc_label) pc_tree_writers;

struct pc_listing {
	struct pc_label_journal *journal;
	struct pc_selection selection;
	char *top, *name; /* the volume's */
	char *below;	  /* the operand's path in it; "." for all */
	char *place;	  /* of a volume behind a URL: `top` as pc_url_place gives it */
	int top_fd;
	struct pc_filesystems filesystems;
	struct pc_traced_fs fs;
	uint32_t volume_id;
	struct pc_labels labels;
	json_t *sessions; /* {session, session_id, distrusted}, by id */
};

#define PC_LISTING_INIT                                \
	{                                              \
		.top_fd = -1, .labels = PC_LABELS_INIT \
	}

/* @operand is a volume's directory, URL or name, a path below the first two, or NAME:PATH. */
int pc_listing_open(struct pc_listing *listing, struct pc_label_journal *journal,
		    const char *operand);
void pc_listing_clear(struct pc_listing *listing);

#define __listing __cleanup(pc_listing_clear)

struct pc_listing_entry {
	const struct pc_walk_entry *file; /* NULL behind a URL */
	const char *path;
	struct pc_label_key name_key;
	struct pc_label name; /* its `writer` is 0 if the name has no label */
	/* Those who moved in a tree above it; its writers, if it has no label. */
	pc_tree_writers tree_writers;
	bool is_in_old_directory; /* which may have held names before any session */
	bool name_is_chosen, content_is_chosen;
	json_t *description; /* as `volume ls --json` prints it */
};

/* @part is "content" or "name". */
json_t *pc_listing_writer(struct pc_listing *s, const struct pc_label *label, const char *part);

/* Sets the entry's `description`, and what is chosen of it. Takes @writers over. */
void pc_listing_describe(const struct pc_listing *s, struct pc_listing_entry *entry,
			 const char *path, uint32_t type, json_t *writers, uint32_t doubts);

typedef int pc_listing_visitor(struct pc_listing *listing, const struct pc_listing_entry *entry,
			       void *context);

/* Visits the chosen ones; with @children_first, a directory after what is in it. */
int pc_listing_walk(struct pc_listing *listing, bool children_first, pc_listing_visitor *visit,
		    void *context);

/*
 * Whether @name in @directory, open as @fd, is a directory of root's alone that no session named.
 */
bool pc_listing_is_private(const struct pc_listing *listing, const struct pc_object *directory,
			   const char *name, int fd);
