// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "collector/session_cache.h"

#include "base/text.h"
#include "collector/pinned_rows.h"
#include "fleet/node_state.h"
#include "policy/glob.h"
#include "policy/policy.h"
#include "store/sessions.h"

#define KNOWN_MAX 1024
#define WRITERS_MAX 4096

static void clear_writer(struct pc_known_writer *writer)
{
	json_decref(writer->name);
	json_decref(writer->node);
}

void pc_session_cache_clear(struct pc_session_cache *cache)
{
	pc_vec_each(known, &cache->known) {
		for (size_t i = 0; i < json_array_size(known->info.roots); i++)
			free(known->expected[i]);
		free(known->expected);
		json_decref(known->info.rules);
		json_decref(known->info.roots);
		json_decref(known->info.respond);
	}
	free(cache->known.items);
	for (size_t i = 0; cache->writers && i < WRITERS_MAX; i++)
		clear_writer(&cache->writers[i]);
	free(cache->writers);
	*cache = (struct pc_session_cache){ cache->instance };
}

/* Leaves @row empty for a session that has been forgotten. */
static int read_row(const struct pc_instance *instance, struct pc_store *store, uint64_t id,
		    struct pc_session_row *row)
{
	int result = pc_store_get_session(store, id, row);

	if (result == -ENOENT)
		result = pc_pinned_row_restore(instance, store, id) ?:
				 pc_store_get_session(store, id, row);
	return result == -ENOENT ? 0 : result;
}

static int read_session(const struct pc_instance *instance, struct pc_store *store,
			struct pc_known_session *known)
{
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *policy = NULL;

	PC_TRY(read_row(instance, store, known->id, &row));
	if (!row.name)
		return 0;
	PC_TRY(pc_store_get_generation(store, known->id, known->generation, row.details));
	PC_TRY(pc_store_get_policy(store, pc_json_string(row.details, "policy_digest"), &policy));
	known->info.pod = pc_json_number(row.details, "pod_cgroup");
	known->info.roots = json_incref(json_object_get(row.details, "roots"));
	known->expected = pc_alloc((json_array_size(known->info.roots) + 1) * sizeof(void *));
	known->info.respond = json_incref(json_object_get(policy, "respond"));
	known->info.rules = json_array();
	for (size_t i = 0; i < PC_COUNT(pc_list_names); i++)
		json_array_extend(
			known->info.rules,
			json_object_get(json_object_get(policy, "network"), pc_list_names[i]));
	return 0;
}

static bool is_for(const struct pc_known_session *known, const struct pc_event *event)
{
	return known->id == event->session && known->generation == event->generation;
}

static int find(struct pc_session_cache *cache, struct pc_store *store,
		const struct pc_event *event, struct pc_known_session *found)
{
	if (cache->store_generation != pc_store_generation(store))
		pc_session_cache_clear(cache);
	for (size_t i = 0; i < cache->known.len; i++) {
		*found = cache->known.items[cache->last];
		if (is_for(found, event))
			return 0;
		cache->last = (cache->last + 1) % cache->known.len;
	}
	if (cache->known.len == KNOWN_MAX)
		pc_session_cache_clear(cache);
	*found = (struct pc_known_session){ event->session, event->generation };
	PC_TRY(read_session(cache->instance, store, found));
	pc_vec_push(&cache->known, *found);
	cache->store_generation = pc_store_generation(store);
	return 0;
}

/* An old cache has thousands of writers, and only their names are needed. */
static int name_writer(struct pc_session_cache *cache, struct pc_store *store, uint64_t id,
		       struct pc_session_info *info)
{
	__session_row struct pc_session_row row = { 0 };
	struct pc_known_writer *known;

	cache->writers = cache->writers ?: pc_alloc(WRITERS_MAX * sizeof(*known));
	known = &cache->writers[id % WRITERS_MAX];
	if (known->id != id) {
		json_auto_t *other = NULL;

		PC_TRY(read_row(cache->instance, store, id, &row));
		other = row.name ? NULL : pc_node_state_get_writer(cache->instance->state_dir, id);
		clear_writer(known);
		*known = (struct pc_known_writer){ id,
						   row.name ? pc_json_text(row.name) :
							      json_incref(json_object_get(other,
											  "name")),
						   json_incref(json_object_get(other, "node")) };
	}
	info->writer = known->name;
	info->writer_node = known->node;
	return 0;
}

int pc_session_cache_get(struct pc_session_cache *cache, struct pc_store *store,
			 const struct pc_event *event, struct pc_session_info *info)
{
	struct pc_known_session known;

	PC_TRY(find(cache, store, event, &known));
	*info = known.info;
	return pc_event_types[event->type].ops && event->file.writer ?
		       name_writer(cache, store, event->file.writer, info) :
		       0;
}

int pc_session_cache_expected(struct pc_session_cache *cache, struct pc_store *store,
			      const struct pc_event *event, const struct pc_glob **glob)
{
	__strings pc_strings patterns = { 0 };
	struct pc_known_session known;
	uint32_t root = event->file.root;
	const json_t *list;

	PC_TRY(find(cache, store, event, &known));
	list = json_object_get(json_array_get(known.info.roots, root - 1), "expect");
	*glob = NULL;
	if (!list || !known.expected)
		return 0;
	for (size_t i = 0; !known.expected[root - 1] && i < json_array_size(list); i++)
		pc_vec_push(&patterns, pc_strdup(json_string_value(json_array_get(list, i))));
	if (patterns.len)
		PC_TRY(pc_glob_compile(&patterns, "", &known.expected[root - 1]));
	*glob = known.expected[root - 1];
	return 0;
}
