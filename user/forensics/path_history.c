// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A file is followed by its id, so through renames and links. A name is followed back through the
 * renames of the directories above it, which is how a path is found that no event ever had.
 */
#include "forensics/path_history.h"

#include <string.h>

#include "base/text.h"
#include "forensics/path_query.h"
#include "store/lineage.h"
#include "store/sessions.h"

#define CHANGES_MAX 2000
#define RENAMES_MAX 64

struct reader {
	struct pc_store *store;
	struct pc_path_history *history;
	json_t *seen;	 /* a set of events and objects */
	json_t *roots;	 /* of each session, by its id */
	json_t *parents; /* {volume, path}: each directory that the path has been in */
	const json_t *place;
	const char *top; /* the volume's directory; "" for any of its name */
	int renames;
};

void pc_path_history_clear(struct pc_path_history *history)
{
	json_decref(history->places);
	json_decref(history->changes);
	json_decref(history->takings);
}

static bool op_is(const json_t *event, const char *op)
{
	return !strcmp(pc_json_string(event, "op"), op);
}

static bool removes_name(const json_t *event)
{
	return op_is(event, "unlink") || op_is(event, "rmdir");
}

bool pc_change_is_write(const json_t *event)
{
	return !removes_name(event) && !op_is(event, "attr");
}

static bool makes_name(const json_t *event)
{
	return pc_change_is_write(event) && !op_is(event, "write") && !op_is(event, "truncate");
}

/* Behind a URL, nothing tells a write that makes a name from one that does not. */
static bool may_make_name(const json_t *event)
{
	return makes_name(event) || (pc_json_has(event, "behind_url") && pc_change_is_write(event));
}

/* Takes @key over. */
static bool is_new(struct reader *r, char *key)
{
	bool known = json_object_get(r->seen, key);

	json_object_set_new_nocheck(r->seen, key, json_true());
	free(key);
	return !known;
}

static void keep(struct reader *r, json_t *list, json_t *event)
{
	if (is_new(r, pc_format("%s %lld %s", pc_json_string(event, "session_id"),
				(long long)pc_json_number(event, "at"),
				pc_json_string(event, "type"))))
		json_array_append(list, event);
}

static void keep_all(struct reader *r, json_t *list, const json_t *events)
{
	for (size_t i = 0; i < json_array_size(events); i++)
		keep(r, list, json_array_get(events, i));
}

static int read_object(struct reader *r, const json_t *event)
{
	json_auto_t *changes = json_array(), *takings = json_array();
	uint64_t object = pc_json_id(event, "object");

	if (!object || !is_new(r, pc_strdup(pc_json_string(event, "object"))))
		return 0;
	PC_TRY(pc_store_changes_of(r->store, object, CHANGES_MAX, changes));
	PC_TRY(pc_store_takings_of(r->store, object, takings));
	r->history->cut |= json_array_size(changes) == CHANGES_MAX;
	keep_all(r, r->history->changes, changes);
	keep_all(r, r->history->takings, takings);
	return 0;
}

/* Returns whether the event is in this volume, and not just in one of the same name. */
static int is_in(struct reader *r, const char *volume, const json_t *event)
{
	__session_row struct pc_session_row row = { 0 };
	const char *id = pc_json_string(event, "session_id");
	json_t *root;
	size_t i;

	if (strcmp(pc_json_string(event, "volume"), volume) != 0)
		return false;
	/* Bytes that are not UTF-8 all read the same. */
	if (json_equal(json_object_get(event, "path"), json_object_get(r->place, "path")) &&
	    strcmp(pc_json_string(event, "path_hex"), pc_json_string(r->place, "path_hex")) != 0)
		return false;
	if (*r->top && !json_object_get(r->roots, id)) {
		int result = pc_store_get_session(r->store, pc_json_id(event, "session_id"), &row);

		PC_TRY(result == -ENOENT ? 0 : result);
		json_object_set(r->roots, id, json_object_get(row.details, "roots"));
	}
	json_array_foreach(json_object_get(r->roots, id), i, root)
		if (*r->top && !strcmp(pc_json_string(root, "volume"), volume) &&
		    pc_json_has(root, "path"))
			return !strcmp(pc_json_string(root, "path"), r->top);
	return true;
}

static int select_events(struct reader *r, const char *volume, int64_t until, const json_t *all,
			 json_t *found)
{
	json_t *event;
	size_t i;

	json_array_foreach(all, i, event) {
		int result = pc_json_number(event, "at") <= until ? is_in(r, volume, event) : 0;

		PC_TRY(result);
		if (result && pc_json_has(r->place, "url"))
			json_object_set_new(event, "behind_url", json_true());
		if (result)
			json_array_append(found, event);
	}
	return 0;
}

/* The `file` events at a place up to @until, newest first. */
static int changes_at(struct reader *r, const char *volume, const char *path, int64_t until,
		      json_t *found)
{
	json_auto_t *all = json_array();

	PC_TRY(pc_store_changes_at(r->store, path, CHANGES_MAX, all));
	r->history->cut |= json_array_size(all) == CHANGES_MAX;
	return select_events(r, volume, until, all, found);
}

static json_t *parent_of(const char *volume, const char *path)
{
	const char *slash = strrchr(path, '/');

	return json_pack("{s:s,s:s%}", "volume", volume, "path", slash ? path : ".",
			 slash ? (size_t)(slash - path) : 1);
}

static int read_place(struct reader *r, const char *volume, const char *path, int64_t until);

/* @path is below the directory that ends at @slash. */
static int follow_renames(struct reader *r, const char *volume, const char *path, const char *slash,
			  int64_t until)
{
	__free char *above = pc_must(strndup(path, slash - path));
	json_auto_t *changes = json_array();
	json_t *event;
	size_t i;

	PC_TRY(changes_at(r, volume, above, until, changes));
	json_array_foreach(changes, i, event) {
		__free char *earlier = pc_format("%s%s", pc_json_string(event, "from"), slash);

		if (!op_is(event, "rename"))
			continue;
		if (pc_json_has(event, "moved_in") &&
		    !json_object_set_new(event, "above", json_true()))
			keep(r, r->history->changes, event);
		else if (r->renames++ < RENAMES_MAX)
			PC_TRY(read_place(r, volume, earlier, pc_json_number(event, "at") - 1));
		else
			r->history->cut = true;
	}
	return 0;
}

/* A server makes the directories above a name unasked, so the first write below one has made it. */
static int read_implied(struct reader *r, const char *volume, const char *path, int64_t until)
{
	json_auto_t *all = json_array(), *found = json_array();
	json_t *first;

	PC_TRY(pc_store_first_writes_below(r->store, volume, path, CHANGES_MAX, all));
	PC_TRY(select_events(r, volume, until, all, found));
	first = json_array_get(found, 0);
	if (first && !json_object_set_new(first, "above", json_true()))
		keep(r, r->history->changes, first);
	return 0;
}

static int read_place(struct reader *r, const char *volume, const char *path, int64_t until)
{
	json_auto_t *changes = json_array(), *takings = json_array(), *all = json_array();
	json_t *event;
	size_t i;

	json_array_append_new(r->parents, parent_of(volume, path));
	PC_TRY(changes_at(r, volume, path, until, changes));
	keep_all(r, r->history->changes, changes);
	json_array_foreach(changes, i, event)
		PC_TRY(read_object(r, event));
	if (!json_array_size(changes) && pc_json_has(r->place, "url"))
		PC_TRY(read_implied(r, volume, path, until));
	PC_TRY(pc_store_takings_at(r->store, volume, path, all));
	PC_TRY(select_events(r, volume, until, all, takings));
	keep_all(r, r->history->takings, takings);
	json_array_foreach(takings, i, event)
		PC_TRY(read_object(r, event));
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
		PC_TRY(follow_renames(r, volume, path, slash, until));
	return 0;
}

/* When the path of change @at was next removed or renamed, or with @or_remade, made anew. */
static int64_t end_of_name(const json_t *changes, size_t at, bool or_remade)
{
	const json_t *path = json_object_get(json_array_get(changes, at), "path");

	for (size_t i = at + 1; i < json_array_size(changes); i++) {
		const json_t *later = json_array_get(changes, i);

		if (json_equal(json_object_get(later, "from"), path) ||
		    ((removes_name(later) || (or_remade && makes_name(later))) &&
		     json_equal(json_object_get(later, "path"), path)))
			return pc_json_number(later, "at");
	}
	return INT64_MAX;
}

bool pc_change_is_undone(const json_t *changes, size_t at)
{
	return end_of_name(changes, at, false) != INT64_MAX;
}

static int read_listings_in(struct reader *r, const json_t *directory, size_t change, bool deep)
{
	const json_t *event = json_array_get(r->history->changes, change);
	int64_t since = pc_json_number(event, "at"),
		until = end_of_name(r->history->changes, change, true), moved = 0;
	json_auto_t *listings = json_array();

	PC_TRY(pc_store_quarantined_since(r->store, pc_json_string(event, "volume"),
					  pc_json_string(event, "path"), &moved));
	PC_TRY(pc_store_listings(r->store, pc_json_string(directory, "volume"),
				 pc_json_string(directory, "path"), pc_json_id(event, "session_id"),
				 since, since < moved && moved < until ? moved : until, deep,
				 listings));
	keep_all(r, r->history->takings, listings);
	return 0;
}

/* Behind a URL, a listing of a directory further up can have the name too. */
static int read_listings_up(struct reader *r, const json_t *directory, size_t change)
{
	json_auto_t *above = json_incref((json_t *)directory);

	PC_TRY(read_listings_in(r, directory, change, false));
	while (pc_json_has(json_array_get(r->history->changes, change), "behind_url") &&
	       !pc_json_is(above, "path", ".")) {
		json_auto_t *below = above;

		above = parent_of(pc_json_string(below, "volume"), pc_json_string(below, "path"));
		PC_TRY(read_listings_in(r, above, change, true));
	}
	return 0;
}

/* Whoever listed a directory while a name was in it has taken that name. */
static int read_listings(struct reader *r)
{
	json_t *event, *parent;
	size_t i, j;

	json_array_foreach(r->history->changes, i, event) {
		json_auto_t *own =
			parent_of(pc_json_string(event, "volume"), pc_json_string(event, "path"));
		bool followed = pc_json_has(event, "above");

		json_array_foreach(r->parents, j, parent)
			followed |= json_equal(own, parent);
		if (may_make_name(event) && !followed)
			PC_TRY(read_listings_up(r, own, i));
		json_array_foreach(r->parents, j, parent)
			if (may_make_name(event) && followed)
				PC_TRY(read_listings_up(r, parent, i));
	}
	return 0;
}

static int read_name(struct reader *r, const char *volume, const char *path, int64_t until)
{
	return changes_at(r, volume, path, until, r->history->changes);
}

static int read_history(struct pc_store *store, const char *argument,
			struct pc_path_history *history, bool whole)
{
	json_auto_t *seen = json_object(), *roots = json_object(), *parents = json_array();
	struct reader r = { store, history, seen, roots, parents };
	json_t *place;
	size_t i;

	*history = (struct pc_path_history){ json_array(), json_array(), json_array() };
	PC_TRY(pc_path_query_resolve(store, argument, history->places));
	if (!json_array_size(history->places))
		return pc_fail(
			EINVAL,
			"%s is in no volume that a session has had; give a path or URL in one, or VOLUME:PATH",
			argument);
	json_array_foreach(history->places, i, place) {
		r.place = place;
		r.top = pc_json_string(place, "top");
		PC_TRY((whole ? read_place : read_name)(&r, pc_json_string(place, "volume"),
							pc_json_string(place, "path"), INT64_MAX));
	}
	pc_json_sort(history->changes, "at");
	if (whole)
		PC_TRY(read_listings(&r));
	pc_json_sort(history->takings, "at");
	return 0;
}

int pc_path_history_read(struct pc_store *store, const char *argument,
			 struct pc_path_history *history)
{
	return read_history(store, argument, history, true);
}

int pc_path_history_read_name(struct pc_store *store, const char *argument,
			      struct pc_path_history *history)
{
	return read_history(store, argument, history, false);
}
