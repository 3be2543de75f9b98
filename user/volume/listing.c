// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "volume/listing.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "files/label_repair.h"
#include "files/url_volumes.h"
#include "loader/load.h"
#include "policy/url.h"
#include "store/lineage.h"
#include "store/quarantine.h"
#include "store/sessions.h"
#include "volume/url_entries.h"

static void choose_volume(struct pc_listing *s, const json_t *volume, const char *below)
{
	free(s->top);
	free(s->name);
	free(s->below);
	s->top = pc_strdup(pc_json_string(volume, "path"));
	s->name = pc_strdup(pc_json_string(volume, "name"));
	s->below = pc_path_tidy(below);
}

/* Links are followed only until the path is in a volume. Of nested ones, the outer will do. */
static void find_by_path(struct pc_listing *s, const json_t *volumes, const char *operand)
{
	__free char *here = getcwd(NULL, 0);
	__free char *path = pc_format("%s/%s/", *operand == '/' || !here ? "" : here, operand);
	json_t *volume;
	size_t i;

	for (char *slash = path; !s->top && (slash = strchr(slash + 1, '/'));) {
		__free char *start = pc_must(strndup(path, slash - path)),
			    *real = realpath(start, NULL);

		json_array_foreach(volumes, i, volume)
			if (real && !strcmp(real, pc_json_string(volume, "path")))
				choose_volume(s, volume, slash);
	}
}

/* A URL above the volumes of its server stands for them all. */
static void find_by_url(struct pc_listing *s, const json_t *volumes, const char *operand)
{
	__free char *place = pc_url_place(operand);
	json_auto_t *above = json_pack("{s:o,s:o}", "name", pc_json_text(operand), "path",
				       pc_json_text(operand));
	bool is_above = false;
	json_t *volume;
	size_t i;

	json_array_foreach(volumes, i, volume) {
		__free char *top = pc_url_place(pc_json_string(volume, "path"));

		if (place && top && pc_path_is_within(place, top))
			choose_volume(s, volume, place + strlen(top));
		is_above |= place && top && pc_path_is_within(top, place);
	}
	if (!s->top && is_above)
		choose_volume(s, above, "");
}

static int find_volume(struct pc_listing *s, const char *operand)
{
	json_auto_t *volumes = json_array();
	json_t *volume;
	size_t i;

	PC_TRY(pc_store_volumes(s->journal->store, volumes));
	json_array_foreach(volumes, i, volume) {
		const char *name = pc_json_string(volume, "name"),
			   *path = pc_json_string(volume, "path");
		const char *rest =
			pc_text_starts_with(operand, name) ? operand + strlen(name) : "x";

		if ((*rest && *rest != ':') || (!pc_is_url(path) && access(path, F_OK)))
			continue;
		if (s->top && strcmp(s->top, path) != 0)
			return pc_fail(
				EINVAL,
				"both %s and %s have been named '%s'; give the directory or URL",
				s->top, path, name);
		choose_volume(s, volume, rest + (*rest == ':'));
	}
	if (!s->top)
		(pc_is_url(operand) ? find_by_url : find_by_path)(s, volumes, operand);
	if (!s->top)
		return pc_fail(
			EINVAL,
			"%s is in no volume that a session has had; give one's directory, URL or name",
			operand);
	return 0;
}

static int note_distrusted(struct pc_listing *s)
{
	json_auto_t *rows = json_array();
	json_t *row;
	size_t i;

	PC_TRY(pc_store_distrusted(s->journal->store, rows));
	json_array_foreach(rows, i, row)
		json_object_set_new(s->sessions, pc_json_string(row, "id"),
				    json_pack("{s:b}", "distrusted", true));
	return 0;
}

static int open_directory(struct pc_listing *listing)
{
	struct pc_label_journal *journal = listing->journal;
	struct pc_used_filesystem *used;
	__free char *inside = NULL;

	listing->top_fd = open(listing->top, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (listing->top_fd < 0)
		return pc_fail_errno("cannot open %s", listing->top);
	PC_TRY(pc_filesystems_add(&listing->filesystems, listing->top, listing->top_fd));
	used = listing->filesystems.used.items;
	used->has_volumes = true;
	PC_TRY(pc_prog_group_load(journal->instance, PC_PROGS_LABELS, NULL));
	PC_TRY(pc_filesystems_restore(&listing->filesystems, journal));
	if (pc_label_repair(journal, &listing->filesystems, used))
		pc_say("warning: labels have been lost here, and some files may be unrecorded: %s",
		       pc_error_message());
	inside = pc_filesystems_inside(&listing->filesystems, listing->top);
	listing->fs = used->traced;
	listing->volume_id = pc_filesystem_volume_id(used, inside);
	return 0;
}

int pc_listing_open(struct pc_listing *listing, struct pc_label_journal *journal,
		    const char *operand)
{
	listing->journal = journal;
	listing->sessions = json_object();
	PC_TRY(find_volume(listing, operand));
	listing->selection.top = listing->top;
	listing->place = pc_url_place(listing->top);
	PC_TRY(pc_prog_group_load(journal->instance, PC_PROGS_CORE, NULL));
	PC_TRY(listing->place ?
		       pc_url_server_open(journal, listing->top, &listing->fs, &(bool){ 0 }) :
		       open_directory(listing));
	PC_TRY(note_distrusted(listing));
	return pc_labels_open(&listing->labels, journal->instance);
}

void pc_listing_clear(struct pc_listing *listing)
{
	free(listing->top);
	free(listing->name);
	free(listing->below);
	free(listing->place);
	pc_close_at(&listing->top_fd);
	pc_filesystems_clear(&listing->filesystems);
	pc_labels_close(&listing->labels);
	json_decref(listing->sessions);
}

json_t *pc_listing_writer(struct pc_listing *s, const struct pc_label *label, const char *part)
{
	json_auto_t *id = pc_json_from_id(label->writer);
	json_t *known = json_object_get(s->sessions, json_string_value(id));
	__session_row struct pc_session_row row = { 0 };

	if (!known) {
		known = json_object();
		json_object_set_new(s->sessions, json_string_value(id), known);
	}
	if (!json_object_get(known, "session")) {
		pc_store_get_session(s->journal->store, label->writer, &row);
		json_object_set_new(known, "session",
				    row.name ? pc_json_text(row.name) : json_null());
	}
	return json_pack(
		"{s:O,s:O,s:s,s:s,s:b,s:b}", "session", json_object_get(known, "session"),
		"session_id", id, "part", part, "written",
		pc_time_format((int64_t)label->version - s->fs.tai_offset * PC_SECOND).text,
		"tainted", label->flags & PC_LABEL_TAINTED, "distrusted",
		pc_json_has(known, "distrusted"));
}

static struct pc_label_key name_key(const struct pc_listing *s, const struct pc_object *directory,
				    const char *name)
{
	return (struct pc_label_key){ *directory,
				      PC_SLOT_OF_NAME | pc_labels_hash(&s->fs, directory, name) };
}

bool pc_listing_is_private(const struct pc_listing *s, const struct pc_object *directory,
			   const char *name, int fd)
{
	struct pc_label_key key = name_key(s, directory, name);
	struct pc_label label;
	struct stat found;

	return !fstat(fd, &found) && S_ISDIR(found.st_mode) && !found.st_uid &&
	       !(found.st_mode & 077) && !pc_labels_get(&s->labels, &key, &label);
}

/* A directory that the walk is in. */
struct level {
	struct pc_object object;
	pc_tree_writers tree_writers; /* writers of all below it that has no label */
	struct pc_listing_entry entry;
};

struct walker {
	struct pc_listing *listing;
	bool children_first, found;
	pc_listing_visitor *visit;
	void *context;
	size_t top_len;
	PC_VEC(struct level) levels;
};

static void leave_levels(struct walker *w, size_t depth)
{
	while (w->levels.len > depth) {
		free(w->levels.items[--w->levels.len].tree_writers.items);
		json_decref(w->levels.items[w->levels.len].entry.description);
	}
}

static void add_own_writers(struct pc_listing *s, const struct pc_walk_entry *file, json_t *writers,
			    pc_tree_writers *tree_writers)
{
	struct pc_label_key key = { file->stat.object };
	struct pc_label label;

	for (; pc_labels_get(&s->labels, &key, &label); key.slot++) {
		if ((label.flags & PC_LABEL_ROLES) || (label.count && file->stat.type != S_IFDIR))
			json_array_append_new(writers, pc_listing_writer(s, &label, "content"));
		if (label.flags & PC_LABEL_TREE)
			pc_vec_push(tree_writers, label);
	}
}

static const char *type_name(uint32_t type)
{
	return type == S_IFDIR ? "directory" :
	       type == S_IFLNK ? "symlink" :
	       type == S_IFREG ? "file" :
				 "other";
}

void pc_listing_describe(const struct pc_listing *s, struct pc_listing_entry *entry,
			 const char *path, uint32_t type, json_t *writers, uint32_t doubts)
{
	entry->description = json_pack("{s:s}", "volume", s->name);
	pc_text_set(entry->description, "path", path, strlen(path));
	json_object_update_new(entry->description,
			       json_pack("{s:s,s:o,s:b,s:b}", "type", type_name(type), "writers",
					 writers, "unknown", doubts & PC_LABEL_UNKNOWN,
					 "unrecorded", doubts & PC_LABEL_UNRECORDED));
	entry->name_is_chosen = pc_selection_takes_part(&s->selection, entry->description, true);
	entry->content_is_chosen =
		pc_selection_takes_part(&s->selection, entry->description, false);
}

static struct level look_at(struct walker *w, const struct pc_walk_entry *file, const char *path)
{
	const struct level *parent = w->levels.len ? &w->levels.items[w->levels.len - 1] : NULL;
	struct level level = { file->stat.object,
			       .entry.tree_writers =
				       parent ? parent->tree_writers : (pc_tree_writers){ 0 } };
	struct pc_listing_entry *entry = &level.entry;
	struct pc_listing *s = w->listing;
	json_t *writers = json_array();
	bool changed = s->fs.remote ? file->stat.ctime > file->head.ctime :
				      file->stat.ctime != file->head.ctime;
	bool unknown = !file->labelled ? !entry->tree_writers.len :
					 (file->head.flags & PC_LABEL_UNKNOWN) ||
						 (changed && !file->stat.open_for_writing);

	pc_vec_each(cover, &entry->tree_writers) {
		pc_vec_push(&level.tree_writers, *cover);
		if (!file->labelled)
			json_array_append_new(writers, pc_listing_writer(s, cover, "content"));
	}
	add_own_writers(s, file, writers, &level.tree_writers);
	if (parent) {
		entry->name_key = name_key(s, &parent->object, file->file->fts_name);
		if (pc_labels_get(&s->labels, &entry->name_key, &entry->name))
			json_array_append_new(writers, pc_listing_writer(s, &entry->name, "name"));
	}
	entry->is_in_old_directory = parent && pc_json_flag(parent->entry.description, "unknown");
	pc_listing_describe(s, entry, path, file->stat.type, writers,
			    (unknown ? PC_LABEL_UNKNOWN : 0) |
				    (file->labelled ? file->head.flags & PC_LABEL_UNRECORDED : 0));
	return level;
}

/* One further down is that of a nested volume, unless it came in with a session's tree. */
static bool is_quarantine(const struct walker *w, const struct pc_walk_entry *file)
{
	const FTSENT *found = file->file;
	const struct level *parent;

	if (!found->fts_level || !pc_text_starts_with(found->fts_name, PC_QUARANTINE_NAME))
		return false;
	parent = &w->levels.items[found->fts_level - 1];
	return (found->fts_level == 1 || !parent->tree_writers.len) &&
	       pc_listing_is_private(w->listing, &parent->object, found->fts_name, file->fd);
}

static int step(const struct pc_walk_entry *file, void *context)
{
	struct walker *w = context;
	const FTSENT *found = file->file;
	const char *below = w->listing->below,
		   *path = found->fts_level ? found->fts_path + w->top_len : ".";
	bool within = !strcmp(below, ".") || pc_path_is_within(path, below);
	bool leaving = found->fts_info == FTS_DP, directory = leaving || found->fts_info == FTS_D;
	struct pc_listing_entry *entry;

	if (is_quarantine(w, file) ||
	    (found->fts_level && !within && !pc_path_is_within(below, path)))
		return 1;
	w->found |= within;
	leave_levels(w, found->fts_level + leaving);
	if (!leaving) {
		struct level level = look_at(w, file, path);

		pc_vec_push(&w->levels, level);
	}
	entry = &w->levels.items[w->levels.len - 1].entry;
	entry->file = file;
	entry->path = path;
	if (!within || (directory && leaving != w->children_first) ||
	    !(entry->name_is_chosen || entry->content_is_chosen))
		return 0;
	return w->visit(w->listing, entry, w->context);
}

int pc_listing_walk(struct pc_listing *listing, bool children_first, pc_listing_visitor *visit,
		    void *context)
{
	__free char *top = pc_format("/proc/self/fd/%d/.", listing->top_fd);
	struct walker w = { listing, children_first, false, visit, context, strlen(top) + 1 };
	int result;

	if (listing->place)
		return pc_url_entries_walk(listing, visit, context);
	result = pc_walk(&listing->labels, top, &listing->fs, true, step, &w);
	leave_levels(&w, 0);
	free(w.levels.items);
	if (!result && !w.found)
		return pc_fail(ENOENT,
			       "%s has no %s; links and mounts in a volume are not followed",
			       listing->top, listing->below);
	return result;
}
