// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "volume/url_entries.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "loader/maps.h"
#include "policy/url.h"
#include "store/lineage.h"

/* @path is from the volume's top. Returns false if it is too deep to have a label. */
static bool hash(const struct pc_listing *s, const char *path, struct pc_url_path *hashed)
{
	__free char *whole =
		strcmp(path, ".") ? pc_format("%s/%s", s->place, path) : pc_strdup(s->place);
	const char *slash = strchrnul(whole, '/');

	return pc_url_hash(s->fs.hash_key, slash + !!*slash, hashed);
}

static struct pc_object object_at(const struct pc_listing *s, const struct pc_url_path *path,
				  uint64_t level, enum pc_url_object kind)
{
	return (struct pc_object){ path->hashes[level], s->fs.number, kind };
}

static bool get_head(const struct pc_listing *s, struct pc_object object, struct pc_label *head)
{
	return pc_labels_get(&s->labels, &(struct pc_label_key){ object }, head);
}

static uint64_t count_slots(const struct pc_listing *s, const struct pc_url_path *path)
{
	struct pc_label_key key = { object_at(s, path, path->depth, PC_URL_OF_CONTENT) };

	while (pc_labels_get(&s->labels, &key, &(struct pc_label){ 0 }))
		key.slot++;
	return key.slot;
}

static struct pc_filesystem server_of(const struct pc_listing *s)
{
	struct pc_filesystem server = { 0 };

	pc_map_get(s->journal->instance, "label_systems", &s->fs.number, &server);
	return server;
}

/* Leaves out what was written before @replaced. Returns whether a writer may be missing. */
static uint32_t add_writers(struct pc_listing *s, struct pc_object object, int64_t replaced,
			    json_t *writers)
{
	struct pc_label_key key = { object };
	struct pc_label label;
	uint32_t doubts = 0;

	for (; pc_labels_get(&s->labels, &key, &label); key.slot++) {
		doubts |= label.flags & PC_LABEL_UNRECORDED;
		if (label.count ||
		    ((label.flags & PC_LABEL_ROLES) && (int64_t)label.version >= replaced))
			json_array_append_new(writers, pc_listing_writer(s, &label, "content"));
	}
	return doubts;
}

/*
 * Returns whether a session has left anything of it. The kernel's side is pc_url_read. A gap shows
 * on the top alone, so that it can be accepted while all known writers stay.
 */
static bool describe(struct pc_listing *s, struct pc_listing_entry *entry, bool has_gap)
{
	struct pc_label head = { .flags = PC_LABEL_UNKNOWN };
	bool is_top = !strcmp(entry->path, "."), is_directory;
	struct pc_url_path path;
	json_t *writers;
	uint32_t doubts;
	uint64_t depth;

	if (!hash(s, entry->path, &path))
		return false;
	depth = path.depth;
	is_directory = get_head(s, object_at(s, &path, depth, PC_URL_OF_NAMES), &head) || is_top;
	if (!is_directory)
		get_head(s, object_at(s, &path, depth, PC_URL_OF_CONTENT), &head);
	head.ctime = is_directory ? 0 : head.ctime;
	doubts = (head.flags & PC_LABEL_UNKNOWN) | (has_gap && is_top ? PC_LABEL_UNRECORDED : 0);
	writers = json_array();
	doubts |= add_writers(s, object_at(s, &path, depth, PC_URL_OF_CONTENT), 0, writers);
	for (uint64_t level = 0; level <= depth; level++)
		doubts |= add_writers(s, object_at(s, &path, level, PC_URL_OF_TREE), head.ctime,
				      writers);
	if (depth) {
		entry->name_key =
			(struct pc_label_key){ object_at(s, &path, depth - 1, PC_URL_OF_NAMES),
					       PC_URL_NAME_SLOT(path.hashes[depth]) };
		if (pc_labels_get(&s->labels, &entry->name_key, &entry->name))
			json_array_append_new(writers, pc_listing_writer(s, &entry->name, "name"));
	}
	pc_listing_describe(s, entry, entry->path, is_directory ? S_IFDIR : S_IFREG, writers,
			    doubts);
	return is_top || json_array_size(writers) || (head.ctime && doubts);
}

/* Adds @place to the set @paths if it is wanted, and the directories above it. */
static void add_path(const struct pc_listing *s, const char *place, json_t *paths)
{
	__free char *path =
		pc_path_is_within(place, s->place) ? pc_path_tidy(place + strlen(s->place)) : NULL;

	while (path && (!strcmp(s->below, ".") || pc_path_is_within(path, s->below))) {
		char *slash = strrchr(path, '/');

		json_object_set_new_nocheck(paths, path, json_true());
		if (!slash)
			break;
		*slash = 0;
	}
}

/* Sessions may know the same place by volumes that lie further in or out. */
static int find_paths(const struct pc_listing *s, json_t *paths)
{
	json_auto_t *volumes = json_array();
	json_t *volume, *row;
	size_t i, j;

	PC_TRY(pc_store_volumes(s->journal->store, volumes));
	json_array_foreach(volumes, i, volume) {
		__free char *top = pc_url_place(pc_json_string(volume, "path"));
		json_auto_t *rows = json_array();

		if (!top || !(pc_path_is_within(top, s->place) || pc_path_is_within(s->place, top)))
			continue;
		PC_TRY(pc_store_paths_in(s->journal->store, pc_json_string(volume, "name"), rows));
		json_array_foreach(rows, j, row) {
			__free char *path = pc_text_exact(row, "path");
			__free char *place = pc_format("%s/%s", top, path);

			add_path(s, place, paths);
		}
	}
	json_object_set_new_nocheck(paths, s->below, json_true());
	return 0;
}

/* Each name at any depth has an entry in the directory's deep names, so they can be counted. */
static void warn_of_nameless(const struct pc_listing *s, const pc_strings *paths)
{
	struct pc_label_key key = { 0 };
	struct pc_url_path path;
	struct pc_label label;
	int64_t nameless = 0;

	if (!hash(s, s->below, &path))
		return;
	key.object = object_at(s, &path, path.depth, PC_URL_OF_DEEP_NAMES);
	for (; pc_labels_get(&s->labels, &key, &label); key.slot++)
		nameless += label.count;
	pc_vec_each(name, paths) {
		if (!hash(s, *name, &path))
			continue;
		key.slot = PC_URL_NAME_SLOT(path.hashes[path.depth]);
		nameless -= pc_labels_get(&s->labels, &key, &label);
		for (uint64_t slot = count_slots(s, &path); slot--;) {
			key.slot = PC_URL_CHANGE_SLOT(path.hashes[path.depth], slot);
			nameless -= pc_labels_get(&s->labels, &key, &label);
		}
	}
	if (nameless > 0)
		pc_say("warning: about %lld more entries have labels, but no stored event has their paths any more; give such a path to reach it",
		       (long long)nameless);
}

int pc_url_entries_walk(struct pc_listing *s, pc_listing_visitor *visit, void *context)
{
	json_auto_t *found = json_object();
	__strings pc_strings paths = { 0 };
	bool has_gap = server_of(s).gap;
	const char *key;
	json_t *value;

	PC_TRY(find_paths(s, found));
	json_object_foreach(found, key, value)
		pc_vec_push(&paths, pc_strdup(key));
	pc_strings_sort(&paths);
	warn_of_nameless(s, &paths);
	if (has_gap)
		pc_say("warning: labels have been lost on this server, so any entry may have more writers");
	pc_vec_each(path, &paths) {
		struct pc_listing_entry entry = { .path = *path };
		bool exists = describe(s, &entry, has_gap);
		json_auto_t *description = entry.description;

		if (description && (exists || !strcmp(*path, s->below)) &&
		    (entry.name_is_chosen || entry.content_is_chosen))
			PC_TRY(visit(s, &entry, context));
	}
	return 0;
}

static bool closes_gap(const struct pc_listing *s, const struct pc_listing_entry *entry)
{
	return entry->content_is_chosen && !strcmp(entry->path, ".") && server_of(s).gap;
}

const char *pc_url_entry_obstacle(const struct pc_listing *s, const struct pc_listing_entry *entry)
{
	json_auto_t *volumes = json_array();
	json_t *volume;
	size_t i;

	if (!closes_gap(s, entry))
		return NULL;
	if (pc_store_volumes(s->journal->store, volumes))
		return pc_error_message();
	json_array_foreach(volumes, i, volume) {
		__free char *top = pc_url_place(pc_json_string(volume, "path"));

		if (top && !strncmp(top, s->place, strcspn(s->place, "/")) &&
		    strcspn(top, "/") == strcspn(s->place, "/") &&
		    !pc_path_is_within(top, s->place))
			return "labels were lost for its whole server, which has other volumes; give a URL that is above them all";
	}
	return NULL;
}

static int close_gap(struct pc_listing *s)
{
	PC_TRY(pc_labels_change(&s->labels,
				&(struct pc_relabel){ .stat.object.filesystem = s->fs.number,
						      .version = server_of(s).epoch,
						      .op = PC_RELABEL_CLOSE_GAP }));
	PC_TRY(pc_label_journal_save(s->journal));
	return pc_store_set_gap(s->journal->store, s->fs.number, server_of(s).gap);
}

/* It then counts as written whole just now, which takes it from under the trees above it. */
static int accept_content(struct pc_listing *s, const struct pc_url_path *path, bool is_directory)
{
	for (enum pc_url_object kind = 0; kind < PC_URL_OBJECTS; kind++) {
		struct pc_relabel request = {
			{ object_at(s, path, path->depth, kind), .ctime = pc_clock_now(CLOCK_TAI),
			  .type = kind >= PC_URL_OF_NAMES ? S_IFDIR : S_IFREG },
			.op = PC_RELABEL_ACCEPT
		};

		if ((is_directory ? kind >= PC_URL_OF_NAMES : kind == PC_URL_OF_CONTENT) ||
		    get_head(s, request.stat.object, &(struct pc_label){ 0 }))
			PC_TRY(pc_labels_change(&s->labels, &request));
	}
	return 0;
}

static int drop_name(struct pc_listing *s, struct pc_object directory, uint64_t slot)
{
	struct pc_label label;

	if (!pc_labels_get(&s->labels, &(struct pc_label_key){ directory, slot }, &label))
		return 0;
	return pc_labels_change(
		&s->labels,
		&(struct pc_relabel){ { directory }, slot, label.version, PC_RELABEL_DROP_NAME });
}

int pc_url_entry_accept(struct pc_listing *s, const struct pc_listing_entry *entry)
{
	struct pc_url_path path;
	uint64_t own, slots;

	hash(s, entry->path, &path);
	own = path.hashes[path.depth];
	slots = entry->content_is_chosen ? count_slots(s, &path) : 0;
	if (s->selection.unrecorded && !s->selection.unknown && closes_gap(s, entry))
		return close_gap(s);
	if (entry->content_is_chosen)
		PC_TRY(accept_content(s, &path,
				      pc_json_is(entry->description, "type", "directory")));
	for (uint64_t level = 0; level < path.depth; level++) {
		for (enum pc_url_object kind = PC_URL_OF_NAMES; kind < PC_URL_OBJECTS; kind++) {
			struct pc_object directory = object_at(s, &path, level, kind);

			if (entry->name_is_chosen)
				PC_TRY(drop_name(s, directory, PC_URL_NAME_SLOT(own)));
			for (uint64_t slot = 0; slot < slots; slot++)
				PC_TRY(drop_name(s, directory, PC_URL_CHANGE_SLOT(own, slot)));
		}
	}
	return closes_gap(s, entry) ? close_gap(s) : 0;
}
