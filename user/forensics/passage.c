// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * In a busy cache every session takes from every other, through index files that all append to and
 * directories that all add to. A message is different: its name is not one that the volume expects,
 * or its writer is the only one. The writers are told from the reader's own events, so a bundle of
 * these two sessions gives the same answer as the store.
 */
#include "forensics/passage.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "forensics/expected.h"

#define READS_MAX 200000

enum via {
	VIA_INDEX,
	VIA_OWN_FILE,
	VIA_UNEXPECTED_NAME
};

struct scale {
	struct pc_store *store;
	const struct pc_passage *passage;
	pc_expected by_reader, by_writer;
	json_t *marked; /* the directories in which the writer made an unexpected name, as a set */
};

static void clear_scale(struct scale *s)
{
	pc_expected_clear(&s->by_reader);
	pc_expected_clear(&s->by_writer);
	json_decref(s->marked);
}

static char *directory_key(const json_t *row, const char *path, size_t len)
{
	return pc_format("%s:%.*s", pc_json_string(row, "volume"), (int)len, path);
}

static int prepare(struct scale *s)
{
	json_auto_t *names = json_array();
	json_t *name;
	size_t i;

	PC_TRY(pc_expected_read(s->store, s->passage->reader, &s->by_reader));
	PC_TRY(pc_expected_read(s->store, s->passage->writer, &s->by_writer));
	PC_TRY(pc_store_unexpected_names(s->store, s->passage->writer, s->passage->written_since,
					 names));
	json_array_foreach(names, i, name) {
		const char *path = pc_json_string(name, "path"), *slash = strrchr(path, '/');
		__free char *key = slash ? directory_key(name, path, slash - path) :
					   directory_key(name, ".", 1);

		json_object_set_new(s->marked, key, json_true());
	}
	return 0;
}

/* A listing takes the names in a directory, and a name can be the message. */
static enum pc_name_standing standing_of(const struct scale *s, const json_t *read)
{
	const char *path = pc_json_string(read, "path");
	__free char *key =
		pc_json_is(read, "op", "list") ? directory_key(read, path, strlen(path)) : NULL;

	if (key && json_object_get(s->marked, key))
		return PC_NAME_UNEXPECTED;
	return pc_expected_judge(&s->by_reader, read) ?: pc_expected_judge(&s->by_writer, read);
}

/* Returns the read's kind, or VIA_INDEX where that could not exceed @best anyway. */
static int weigh_read(const struct scale *s, const json_t *read, enum via best)
{
	enum pc_name_standing standing = standing_of(s, read);
	bool expected = standing == PC_NAME_EXPECTED;
	int shared;

	if (standing == PC_NAME_UNEXPECTED)
		return VIA_UNEXPECTED_NAME;
	if (best >= VIA_OWN_FILE ||
	    (expected && (s->passage->ignored || pc_json_is(read, "op", "list"))))
		return VIA_INDEX;
	PC_TRY(shared = pc_store_has_other_writer(s->store, s->passage, read, expected));
	return shared ? VIA_INDEX : VIA_OWN_FILE;
}

static int name_chief(struct pc_store *store, const json_t *read, json_t *edge)
{
	static const char *const keys[] = { "op", "volume", "path", "path_hex" };
	json_auto_t *event = NULL;
	json_t *chief;

	PC_TRY(pc_store_event_numbered(store, pc_json_number(read, "number"), &event));
	if (!event)
		return 0;
	chief = json_pack("{s:s,s:s}", "kind", pc_json_string(event, "type"), "time",
			  pc_time_format(pc_json_number(event, "at")).text);
	for (size_t i = 0; i < PC_COUNT(keys); i++)
		json_object_set(chief, keys[i], json_object_get(event, keys[i]));
	return json_object_set_new(edge, "chief", chief);
}

int pc_passage_weigh(struct pc_store *store, const struct pc_passage *passage, json_t *edge)
{
	static const char *const names[] = { "index", "own_file", "unexpected_name" };
	__cleanup(clear_scale) struct scale s = { store, passage, .marked = json_object() };
	json_auto_t *reads = json_array();
	int best = VIA_INDEX;
	size_t chief = 0;

	PC_TRY(prepare(&s));
	PC_TRY(pc_store_passed(store, passage, READS_MAX, reads));
	for (size_t i = 0; i < json_array_size(reads) && best != VIA_UNEXPECTED_NAME; i++) {
		int via = weigh_read(&s, json_array_get(reads, i), best);

		PC_TRY(via);
		chief = via > best ? i : chief;
		best = via > best ? via : best;
	}
	/* What has not been looked at is not folded away. */
	if (best == VIA_INDEX && (!json_array_size(reads) || json_array_size(reads) == READS_MAX))
		best = VIA_OWN_FILE;
	json_object_set_new(edge, "via", json_string(names[best]));
	return name_chief(store, json_array_get(reads, chief), edge);
}
