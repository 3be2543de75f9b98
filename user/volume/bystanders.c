// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A label has the writers of one inode. Tools such as git rewrite a file by renaming a new one over
 * it, which leaves only the last writer there. So the events under the file's name are asked too.
 */
#include "volume/bystanders.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "forensics/path_history.h"
#include "store/lineage.h"
#include "store/sessions.h"

#define NAMED_MAX 3

struct search {
	struct pc_listing *listing;
	const json_t *description;
	json_t *trusted;  /* names, by id */
	const char *past; /* what is known of the time before all sessions, or NULL */
};

static bool suspects(const struct search *s, const json_t *writer)
{
	return pc_selection_suspects(&s->listing->selection, s->description, writer);
}

/* Returns whether any of the label's writers is suspect. */
static bool read_label(struct search *s)
{
	bool has_suspect = false;
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(s->description, "writers"), i, writer) {
		if (suspects(s, writer))
			has_suspect = true;
		else
			json_object_set(s->trusted, pc_json_string(writer, "session_id"),
					json_object_get(writer, "session"));
	}
	if (has_suspect && pc_json_flag(s->description, "unknown"))
		s->past = "was also written outside any session";
	return has_suspect;
}

/* The session of an event, in the form of a label's writer. */
static int describe_actor(const struct search *s, const json_t *event, json_t **actor)
{
	struct pc_store *store = s->listing->journal->store;
	const char *id = pc_json_string(event, "session_id");
	int64_t at = pc_json_number(event, "at");
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *taint = NULL;
	int result = pc_store_get_session(store, pc_json_id(event, "session_id"), &row);

	PC_TRY(result == -ENOENT ? 0 : result);
	PC_TRY(pc_store_taint_of(store, pc_json_id(event, "session_id"), &taint));
	*actor = json_pack("{s:o,s:s,s:s,s:b,s:b}", "session", pc_json_text(row.name ?: ""),
			   "session_id", id, "written", pc_time_format(at).text, "tainted",
			   taint && pc_json_number(taint, "at") <= at, "distrusted",
			   pc_json_has(json_object_get(s->listing->sessions, id), "distrusted"));
	return 0;
}

static bool is_beside(const char *path, const char *other)
{
	size_t len = basename(path) - path;

	return *other && len == (size_t)(basename(other) - other) && !strncmp(path, other, len);
}

/* No event says whether a rename replaced a file, but a rewrite comes from beside its target. */
static const char *past_of(const json_t *first, const struct pc_listing_entry *entry)
{
	static const char *const needing_a_file[] = { "write", "truncate", "attr", "unlink", NULL };

	if (pc_text_choice(pc_json_string(first, "op"), needing_a_file) >= 0)
		return "was there before the first session on record changed it";
	if (entry->is_in_old_directory &&
	    is_beside(pc_json_string(first, "path"), pc_json_string(first, "from")))
		return "may have replaced a file that is older than all sessions";
	return NULL;
}

/* It goes back until a trusted session removed the name, as what came before is gone anyway. */
static int read_events(struct search *s, const struct pc_listing_entry *entry)
{
	__free char *path = pc_format("%s/%s", s->listing->top, entry->path);
	__path_history struct pc_path_history history = { 0 };

	PC_TRY(pc_path_history_read_name(s->listing->journal->store, path, &history));
	for (size_t i = json_array_size(history.changes); i--;) {
		const json_t *event = json_array_get(history.changes, i);
		json_auto_t *actor = NULL;

		PC_TRY(describe_actor(s, event, &actor));
		if (suspects(s, actor) || pc_json_is(event, "op", "attr"))
			continue;
		if (!pc_change_is_write(event))
			return 0;
		json_object_set(s->trusted, pc_json_string(actor, "session_id"),
				json_object_get(actor, "session"));
	}
	s->past = s->past ?: past_of(json_array_get(history.changes, 0), entry);
	return 0;
}

static char *name_trusted(json_t *trusted)
{
	char *text = pc_strdup("");
	size_t count = 0;
	const char *id;
	json_t *name;

	json_object_foreach(trusted, id, name) {
		__free char *before = text;

		if (count++ == NAMED_MAX)
			return pc_format("%s and %zu more", before,
					 json_object_size(trusted) - NAMED_MAX);
		text = pc_format("%s%s%s (%s)", before, *before ? ", " : "",
				 json_string_value(name) ?: "a session", id);
	}
	return text;
}

int pc_bystanders_warn(struct pc_listing *listing, const struct pc_listing_entry *entry)
{
	json_auto_t *trusted = json_object();
	struct search s = { listing, entry->description, trusted };
	__free char *path = pc_text_get(entry->description, "path"), *names = NULL;

	/* One who names a path and no writer means all of it. */
	if (pc_json_is(entry->description, "type", "directory") ||
	    (!read_label(&s) && pc_selection_takes_all(&listing->selection)))
		return 0;
	PC_TRY(read_events(&s, entry));
	names = name_trusted(trusted);
	if (*names)
		pc_say("warning: %s was also written by trusted sessions, and jobs may need it: %s",
		       path, names);
	else if (s.past)
		pc_say("warning: %s %s, and jobs may need it", path, s.past);
	return 0;
}
