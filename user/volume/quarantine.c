// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * An entry is moved aside by a rename, so it keeps its inode and with it its label. It goes to the
 * state directory, which no session can see, or if that is on another mount, to a directory of
 * root's at the volume's top. There it is known by a number, so its name tells nothing any more.
 */
#include "volume/quarantine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "files/label_repair.h"
#include "files/url_volumes.h"
#include "store/co_writers.h"
#include "store/quarantine.h"
#include "volume/bystanders.h"
#include "volume/url_entries.h"

#define IN_STATE_DIR "quarantine"

struct cleaner {
	struct pc_listing *listing;
	const struct pc_volume_change *change;
	int aside;
	char *aside_path;
};

static void clear_cleaner(struct cleaner *c)
{
	pc_close_at(&c->aside);
	free(c->aside_path);
}

#define __cleaner __cleanup(clear_cleaner)

static int relabel(struct pc_listing *s, int fd, struct pc_relabel request)
{
	PC_TRY(pc_labels_stat(&s->labels, fd, &s->fs, &request.stat));
	return pc_labels_change(&s->labels, &request);
}

/* Our own changes must not look like ones from outside, nor hide any. */
static int verify(struct pc_listing *s, int fd)
{
	return relabel(s, fd, (struct pc_relabel){ .op = PC_RELABEL_VERIFY });
}

static int stamp(struct pc_listing *s, int fd)
{
	return relabel(s, fd, (struct pc_relabel){ .op = PC_RELABEL_STAMP });
}

static int open_private(const char *path)
{
	__close int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat found;

	if (fd < 0 || fstat(fd, &found))
		return pc_fail_errno("cannot open %s", path);
	if (found.st_uid || (found.st_mode & 077))
		return pc_fail(EPERM, "%s is not root's alone; move it away", path);
	return pc_take_fd(&fd);
}

/* Sessions may have taken the first names. */
static int make_aside_in_volume(struct cleaner *c)
{
	struct pc_listing *s = c->listing;
	struct pc_inode_stat top;

	PC_TRY(pc_labels_stat(&s->labels, s->top_fd, &s->fs, &top));
	for (unsigned int i = 0;; i++) {
		/* A precision of 0 prints nothing for 0. */
		__free char *name = pc_format(PC_QUARANTINE_NAME "%.0u", i);
		__close int fd = -1;
		bool made;

		PC_TRY(verify(s, s->top_fd));
		made = !mkdirat(s->top_fd, name, 0700);
		if (!made && errno != EEXIST)
			return pc_fail_errno("cannot make %s/%s", s->top, name);
		PC_TRY(stamp(s, s->top_fd));
		fd = openat(s->top_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (pc_listing_is_private(s, &top.object, name, fd)) {
			c->aside_path = pc_format("%s/%s", s->top, name);
			if (made)
				pc_say("warning: the state directory is on another mount, so entries go to %s; jobs that copy or remove the whole volume will fail there until you delete it",
				       c->aside_path);
			return pc_take_fd(&fd);
		}
		if (made)
			return pc_fail(EPERM, "%s/%s cannot be made root's alone", s->top, name);
	}
}

static int make_aside(struct cleaner *c)
{
	struct pc_listing *s = c->listing;
	const char *state = s->journal->instance->state_dir;

	if (pc_mounts_find(&s->filesystems.mounts, state) !=
	    pc_mounts_find(&s->filesystems.mounts, s->top))
		return make_aside_in_volume(c);
	c->aside_path = pc_format("%s/" IN_STATE_DIR, state);
	if (mkdir(c->aside_path, 0700) && errno != EEXIST)
		return pc_fail_errno("cannot make %s", c->aside_path);
	return open_private(c->aside_path);
}

/* Away from the tree that it was moved in with, a file needs a label of its own. */
static int inherit_covers(struct pc_listing *s, const struct pc_listing_entry *entry)
{
	const struct pc_inode_stat *stat = &entry->file->stat;
	struct pc_relabel request = { .op = PC_RELABEL_ADD_WRITER, .volume_id = s->volume_id };
	uint32_t doubts = stat->type == S_IFDIR ? 0 : PC_LABEL_UNKNOWN;

	if (entry->file->labelled || stat->lower)
		return 0;
	pc_vec_each(cover, &entry->tree_writers)
		if (stat->mtime + s->fs.tai_offset * PC_SECOND <= (int64_t)cover->version)
			doubts = 0;
	pc_vec_each(cover, &entry->tree_writers) {
		request.label = (struct pc_label){ cover->writer, cover->version, cover->group,
						   (cover->flags & PC_LABEL_TAINTED) | doubts };
		PC_TRY(relabel(s, entry->file->fd, request));
	}
	return 0;
}

static int drop_name(struct pc_listing *s, const struct pc_listing_entry *entry)
{
	struct pc_relabel request = { { entry->name_key.object },
				      entry->name_key.slot,
				      entry->name.version,
				      PC_RELABEL_DROP_NAME };

	return entry->name.writer ? pc_labels_change(&s->labels, &request) : 0;
}

/* An entry's id, and the label of its name, which has to come back with it. */
static json_t *record_of(const struct cleaner *c, const struct pc_listing_entry *entry)
{
	const struct pc_label *name = &entry->name;
	json_t *record = json_copy(entry->description);

	json_object_update_new(
		record, json_pack("{s:s,s:I,s:I,s:[I,I,I,I]}", "aside", c->aside_path, "ino",
				  (json_int_t)entry->file->stat.object.ino, "generation",
				  (json_int_t)entry->file->stat.object.generation, "name_label",
				  (json_int_t)name->writer, (json_int_t)name->version,
				  (json_int_t)name->group, (json_int_t)name->flags));
	return record;
}

/* Entries that a lost store knew of keep their numbers. */
static int take_number(struct cleaner *c, const json_t *record, int64_t *number)
{
	struct pc_store *store = c->listing->journal->store;

	for (;;) {
		__free char *name = NULL;

		PC_TRY(pc_store_add_quarantined(store, c->listing->top, record, number));
		name = pc_format("%" PRId64, *number);
		if (faccessat(c->aside, name, F_OK, AT_SYMLINK_NOFOLLOW))
			return 0;
		PC_TRY(pc_store_remove_quarantined(store, *number));
	}
}

/* The walk has made the entry's directory the working one. */
static int move_aside(struct cleaner *c, const struct pc_listing_entry *entry)
{
	struct pc_listing *s = c->listing;
	__close int directory = open(".", O_PATH | O_CLOEXEC);
	json_auto_t *record = NULL;
	__free char *name = NULL;
	int64_t number;

	if (c->aside < 0)
		PC_TRY(c->aside = make_aside(c));
	PC_TRY(inherit_covers(s, entry));
	PC_TRY(c->change->announce(entry->description, c->change->context));
	record = record_of(c, entry);
	PC_TRY(take_number(c, record, &number));
	name = pc_format("%" PRId64, number);
	PC_TRY(verify(s, directory) ?: verify(s, entry->file->fd));
	if (renameat2(directory, entry->file->file->fts_name, c->aside, name, RENAME_NOREPLACE)) {
		__free char *cause = pc_strdup(strerror(errno));

		PC_TRY(pc_store_remove_quarantined(s->journal->store, number));
		return c->change->tell(entry->description, cause, c->change->context);
	}
	PC_TRY(drop_name(s, entry) ?: stamp(s, directory));
	PC_TRY(relabel(
		s, entry->file->fd,
		(struct pc_relabel){ .op = PC_RELABEL_STAMP, .label.flags = PC_LABEL_LEFT }));
	return c->change->tell(entry->description, NULL, c->change->context);
}

/* In a dry run, a directory counts as empty if all in it would have been moved. */
static int quarantine_entry(struct pc_listing *s, const struct pc_listing_entry *entry,
			    void *context)
{
	struct cleaner *c = context;
	FTSENT *file = entry->file->file;
	__strings pc_strings left = { 0 };

	if (!file->fts_level)
		return 0;
	if (entry->file->stat.type == S_IFDIR)
		pc_dir_list(entry->file->fd, ".", DT_UNKNOWN, &left);
	if ((int64_t)left.len > file->fts_number)
		return c->change->tell(entry->description, "", c->change->context);
	PC_TRY(pc_bystanders_warn(s, entry));
	if (!c->change->dry_run)
		return move_aside(c, entry);
	file->fts_parent->fts_number++;
	return c->change->tell(entry->description, NULL, c->change->context);
}

int pc_volume_quarantine(struct pc_listing *listing, const struct pc_volume_change *change)
{
	__cleaner struct cleaner c = { listing, change, -1 };

	return pc_listing_walk(listing, true, quarantine_entry, &c);
}

static int accept_file(struct pc_listing *s, const struct pc_listing_entry *entry)
{
	struct pc_relabel accept = { entry->file->stat, .op = PC_RELABEL_ACCEPT,
				     .volume_id = s->volume_id };

	if (entry->content_is_chosen)
		PC_TRY(pc_labels_change(&s->labels, &accept));
	if (entry->content_is_chosen && entry->file->stat.type == S_IFDIR)
		PC_TRY(pc_label_prune_names(s->journal, &s->labels, entry->file->fd, &s->fs,
					    &entry->file->stat));
	return entry->name_is_chosen ? drop_name(s, entry) : 0;
}

static int accept_entry(struct pc_listing *s, const struct pc_listing_entry *entry, void *context)
{
	const char *obstacle = s->place ? pc_url_entry_obstacle(s, entry) : NULL;
	const struct pc_volume_change *change = context;
	const json_t *description = entry->description;

	if (!json_array_size(json_object_get(description, "writers")) &&
	    !pc_json_flag(description, "unknown") && !pc_json_flag(description, "unrecorded"))
		return 0;
	if (entry->content_is_chosen && !pc_selection_takes_wholly(&s->selection, description))
		obstacle = "it has other writers; choose them too, or give its path alone";
	if (obstacle || change->dry_run)
		return change->tell(description, obstacle, change->context);
	PC_TRY(change->announce(description, change->context));
	PC_TRY(s->place ? pc_url_entry_accept(s, entry) : accept_file(s, entry));
	return change->tell(description, NULL, change->context);
}

int pc_volume_accept(struct pc_listing *listing, const struct pc_volume_change *change)
{
	PC_TRY(pc_label_journal_save(listing->journal));
	PC_TRY(pc_listing_walk(listing, false, accept_entry, (void *)change));
	return listing->place && !change->dry_run ?
		       pc_url_server_prune(listing->journal, listing->fs.number, false) :
		       0;
}

static void warn_of_strays(struct pc_store *store, const char *above, const char *name)
{
	__free char *path = pc_format("%s/%s", above, name);
	__close int aside = open_private(path);
	__strings pc_strings names = { 0 };
	size_t strays = 0;

	if (aside >= 0)
		pc_dir_list(aside, ".", DT_UNKNOWN, &names);
	pc_vec_each(number, &names)
		strays += !pc_store_is_quarantined(store, strtoll(*number, NULL, 10));
	if (strays)
		pc_say("warning: entries in %s that the store has lost, and cannot bring back: %zu",
		       path, strays);
}

/* The directories above a chosen entry come too, if they are in quarantine. */
int pc_volume_quarantined(struct pc_listing *listing, json_t *entries)
{
	json_auto_t *all = json_array(), *needed = json_object();
	json_t *entry;
	size_t i;

	warn_of_strays(listing->journal->store, listing->journal->instance->state_dir,
		       IN_STATE_DIR);
	warn_of_strays(listing->journal->store, listing->top, PC_QUARANTINE_NAME);
	PC_TRY(pc_store_quarantined(listing->journal->store, listing->top, all));
	json_array_foreach(all, i, entry) {
		__free char *path = pc_text_exact(entry, "path");
		char *slash;

		if (!pc_selection_takes(&listing->selection, entry) ||
		    (strcmp(listing->below, ".") != 0 && !pc_path_is_within(path, listing->below)))
			continue;
		json_object_set_new(entry, "chosen", json_true());
		while ((slash = strrchr(path, '/'))) {
			*slash = 0;
			json_object_set_new_nocheck(needed, path, json_true());
		}
	}
	json_array_foreach(all, i, entry) {
		__free char *path = pc_text_exact(entry, "path");

		if (!json_object_del(entry, "chosen") || json_object_get(needed, path))
			json_array_append(entries, entry);
	}
	return 0;
}

static int restore_name(struct pc_listing *s, int directory, const char *name, const json_t *entry)
{
	const json_t *saved = json_object_get(entry, "name_label");
	struct pc_relabel request = { .op = PC_RELABEL_ADD_NAME, .volume_id = s->volume_id };
	json_int_t writer = 0, version = 0, group = 0, flags = 0;

	json_unpack((json_t *)saved, "[I,I,I,I]", &writer, &version, &group, &flags);
	if (!writer)
		return 0;
	PC_TRY(pc_labels_stat(&s->labels, directory, &s->fs, &request.stat));
	request.slot = PC_SLOT_OF_NAME | pc_labels_hash(&s->fs, &request.stat.object, name);
	request.label = (struct pc_label){ writer, version, group, flags,
					   .child = pc_json_number(entry, "ino") };
	return pc_labels_change(&s->labels, &request);
}

/* A command that was killed may have listed an entry and not moved it, or the reverse. */
static bool is_in_place(struct pc_listing *s, const char *path, const json_t *entry)
{
	struct open_how beneath = { O_PATH | O_NOFOLLOW | O_CLOEXEC, 0,
				    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	__close int file = (int)syscall(SYS_openat2, s->top_fd, path, &beneath, sizeof(beneath));
	struct pc_inode_stat stat;

	return file >= 0 && !pc_labels_stat(&s->labels, file, &s->fs, &stat) &&
	       (int64_t)stat.object.ino == pc_json_number(entry, "ino") &&
	       stat.object.generation == pc_json_number(entry, "generation");
}

static int forget(struct cleaner *c, const json_t *entry)
{
	PC_TRY(c->change->announce(entry, c->change->context));
	return pc_store_remove_quarantined(c->listing->journal->store,
					   pc_json_number(entry, "number"));
}

/* Returns 1, with a message, if this entry cannot be brought back. */
static int bring_back(struct cleaner *c, const json_t *entry)
{
	struct pc_listing *s = c->listing;
	struct open_how beneath = { O_PATH | O_DIRECTORY | O_CLOEXEC, 0,
				    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	__free char *path = pc_text_exact(entry, "path"), *parent = pc_format("./%s", path);
	__free char *number = pc_format("%" PRId64, pc_json_number(entry, "number"));
	const char *place = pc_json_string(entry, "aside"), *name = basename(path);
	__close int aside = open_private(place), directory = -1, file = -1;
	struct pc_inode_stat stat;
	struct stat taken;

	*strrchr(parent, '/') = 0;
	file = openat(aside, number, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (file < 0 && !c->change->dry_run && is_in_place(s, path, entry))
		return forget(c, entry);
	if (file < 0 || pc_labels_stat(&s->labels, file, &s->fs, &stat) ||
	    (int64_t)stat.object.ino != pc_json_number(entry, "ino"))
		return -pc_fail(1, "it is no longer at %s/%s", place, number);
	directory = (int)syscall(SYS_openat2, s->top_fd, parent, &beneath, sizeof(beneath));
	if (directory < 0 && !(c->change->dry_run && errno == ENOENT))
		return -pc_fail(1, "its directory is gone, or is now a link");
	if (directory >= 0 && !fstatat(directory, name, &taken, AT_SYMLINK_NOFOLLOW))
		return -pc_fail(1, "something else has its name now");
	if (c->change->dry_run)
		return 0;
	PC_TRY(c->change->announce(entry, c->change->context));

	/* The name is labelled first, so that it is never there without its writer. */
	PC_TRY(verify(s, directory) ?: verify(s, file) ?: restore_name(s, directory, name, entry));
	if (renameat2(aside, number, directory, name, RENAME_NOREPLACE))
		return -pc_fail(1, "%m");
	PC_TRY(stamp(s, directory) ?: stamp(s, file));
	return pc_store_remove_quarantined(s->journal->store, pc_json_number(entry, "number"));
}

int pc_volume_restore(struct pc_listing *listing, const struct pc_volume_change *change)
{
	__cleaner struct cleaner c = { listing, change, -1 };
	json_auto_t *entries = json_array();
	json_t *entry;
	size_t i;

	PC_TRY(pc_volume_quarantined(listing, entries));
	if (!change->dry_run) {
		struct pc_store *store = listing->journal->store;

		PC_TRY(pc_store_begin(store, true));
		PC_TRY(pc_store_end(store, pc_label_journal_catch_up(listing->journal) ?:
						   pc_store_note_restoring(store)));
	}
	json_array_foreach(entries, i, entry) {
		int stays = bring_back(&c, entry);
		__free char *problem = stays ? pc_strdup(pc_error_message()) : NULL;

		PC_TRY(stays);
		PC_TRY(change->tell(entry, problem, change->context));
	}
	return 0;
}
