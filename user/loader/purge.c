// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/purge.h"

#include <bpf/bpf.h>
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "loader/maps.h"
#include "pc/event.h"
#include "pc/quota.h"

#define PLACES_MAX 1024 /* of a queue, that are quicker to name than to search for */
#define ALWAYS UINT64_MAX
#define LOOKUPS PC_SEEN_TYPE(PC_EVENT_DNS)
#define OPEN_QUESTIONS (1ULL << 63) /* which have yet to make their events */
#define REQUESTS PC_SEEN_TYPE(PC_EVENT_REQUEST)
#define READS                                                              \
	(PC_SEEN_TYPE(PC_EVENT_FOREIGN) | PC_SEEN_TYPE(PC_EVENT_CONSUME) | \
	 PC_SEEN_TYPE(PC_EVENT_SECRET))

/* The entries of one map that hold a session's id at some offset of their key or value. */
struct search {
	const char *map;
	size_t offset;
	uint64_t after;	 /* our written keys do not suffice once the session has made such events */
	bool only_after; /* and before that, the map has nothing of the session's to look for */
	bool in_value;
	bool of_policy; /* the id is a policy key */
	/* Nor does the kernel add anything of the session's to it while this quota is unused. */
	enum pc_quota_table quota; /* none has the first */
	bool is_queue;		   /* whose keys are the places that this quota has given out */
};

/* The session goes first: without it, the programs deny and learn nothing more. */
static const struct search searches[] = {
	{ "sessions", offsetof(struct pc_session, id), .in_value = true, .after = ALWAYS },
	{ "file_systems", .of_policy = true },
	{ "file_roots", .of_policy = true },
	{ "file_volumes", .of_policy = true },
	{ "file_sharing", .of_policy = true },
	{ "file_marks", .of_policy = true },
	{ "file_ignores", .of_policy = true },
	{ "file_secrets", .of_policy = true },
	{ "file_holds", .after = ALWAYS, .quota = PC_QUOTA_HOLDS },
	{ "file_verdicts", .after = ALWAYS },
	{ "file_reported", .after = READS },
	{ "file_earlier", .after = ALWAYS, .quota = PC_QUOTA_EARLIER },
	{ "file_owners", .in_value = true, .after = ALWAYS },
	{ "prefixes", offsetof(struct pc_prefix_key, session), .of_policy = true },
	{ "nodes", .of_policy = true },
	{ "rules", .of_policy = true },
	{ "hosts" }, /* the first policy's share their keys with the session's own */
	{ "open_sockets", .of_policy = true },
	{ "questions", .after = OPEN_QUESTIONS },
	{ "spare_questions", .after = OPEN_QUESTIONS },
	{ "question_queue", .after = LOOKUPS, .quota = PC_QUEUE_QUESTIONS, .is_queue = true },
	{ "spare_names", .after = LOOKUPS, .quota = PC_QUOTA_SPARE_NAMES },
	{ "grant_queue", .after = LOOKUPS, .quota = PC_QUEUE_GRANTS, .is_queue = true },
	{ "alias_queue", .after = LOOKUPS, .quota = PC_QUEUE_ALIASES, .is_queue = true },
	{ "caller_queue", .after = ALWAYS, .quota = PC_QUEUE_CALLERS, .is_queue = true },
	{ "gathered", .after = ALWAYS, .quota = PC_QUOTA_GATHERED },
	{ "grants", .after = LOOKUPS, .quota = PC_QUEUE_GRANTS },
	{ "static_grants" },
	{ "aliases", .after = LOOKUPS, .quota = PC_QUEUE_ALIASES },
	{ "counted_names", .after = LOOKUPS },
	{ "callers", .after = ALWAYS, .quota = PC_QUEUE_CALLERS },
	{ "steered", .after = REQUESTS, .only_after = true },
	{ "gateway_ports", .in_value = true, .after = REQUESTS, .only_after = true },
	{ "gateways", .after = REQUESTS, .only_after = true },
	{ "triggers" },
	{ "locked_down" },
	{ "strays", .in_value = true, .after = ALWAYS },
	{ "job_owners" },
	{ "members" },
	{ "member_names" },
	{ "refusals" },
	{ "tallies" },
};

struct matches {
	const struct search *search;
	uint64_t id, ignored;
	size_t key_size;
	PC_VEC(uint8_t) keys;
};

static int match(const void *key, size_t key_size, const void *value, void *context)
{
	struct matches *matches = context;
	const uint8_t *holder = matches->search->in_value ? value : key;
	uint64_t id;

	memcpy(&id, holder + matches->search->offset, sizeof(id));
	if ((id ^ matches->id) & ~matches->ignored)
		return 0;
	matches->key_size = key_size;
	for (size_t at = 0; at < key_size; at++)
		pc_vec_push(&matches->keys, ((const uint8_t *)key)[at]);
	return 0;
}

static void clear_matches(struct matches *matches)
{
	free(matches->keys.items);
}

/* A map that is missing belongs to programs that have not been loaded. */
static int purge(const struct pc_instance *instance, const struct search *search, uint64_t id,
		 uint64_t ignored, const struct pc_written_keys *written)
{
	__cleanup(clear_matches) struct matches matches = { search, id, ignored };
	__close int fd = -1;

	if (written)
		pc_vec_each(entry, &written->list)
			if (!strcmp(entry->map, search->map))
				match(entry->key, entry->key_size, entry->key, &matches);
	fd = written && !matches.keys.len ? -ENOENT : pc_instance_map(instance, search->map);
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (!written)
		PC_TRY(pc_map_each(instance, search->map, match, &matches));
	for (size_t at = 0; at < matches.keys.len; at += matches.key_size)
		if (bpf_map_delete_elem(fd, matches.keys.items + at) && errno != ENOENT)
			return pc_fail_errno("cannot clear the kernel's table of %s", search->map);
	return 0;
}

static int add_up(const void *key, size_t key_size, const void *value, void *context)
{
	const struct pc_quota *quota = value;
	uint64_t table = ((const struct pc_id_key *)key)->id;
	int64_t *totals = context;

	if (table < PC_QUOTA_TABLES)
		totals[table] += (int64_t)quota->added - quota->room;
	return 0;
}

/* What other sessions add meanwhile goes uncounted until the next one ends. */
static int recount_totals(const struct pc_instance *instance)
{
	__close int fd = pc_instance_map(instance, "table_totals");
	int64_t totals[PC_QUOTA_TABLES] = { 0 };

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	PC_TRY(pc_map_each(instance, "shares", add_up, totals));
	for (uint32_t table = 0; table < PC_QUOTA_TABLES; table++)
		if (bpf_map_update_elem(fd, &table, &totals[table], BPF_ANY))
			return pc_fail_errno("cannot write to the kernel's table of totals");
	return 0;
}

/* Removes the entries with the ids below @end, in a map that is keyed by pc_id_key. */
static int purge_ids(const struct pc_instance *instance, const char *map, uint64_t session,
		     uint64_t end)
{
	__close int fd = end ? pc_instance_map(instance, map) : -ENOENT;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	for (struct pc_id_key key = { session }; key.id < end; key.id++)
		if (bpf_map_delete_elem(fd, &key) && errno != ENOENT)
			return pc_fail_errno("cannot clear the kernel's table of %s", map);
	return 0;
}

/* What is known of where a session has entries. */
struct traces {
	const struct pc_written_keys *written; /* NULL: they may be anywhere */
	uint64_t events;
	struct pc_quota quotas[PC_QUOTA_TABLES];
	bool has_quotas;
};

static void read_quotas(const struct pc_instance *instance, uint64_t id, struct traces *traces)
{
	__close int fd = pc_instance_map(instance, "shares");

	for (struct pc_id_key key = { id }; fd >= 0 && key.id < PC_QUOTA_TABLES; key.id++)
		traces->has_quotas |= !bpf_map_lookup_elem(fd, &key, &traces->quotas[key.id]);
}

/* A walk of a whole table takes up to milliseconds, so it is made only where it has to be. */
static int purge_traces(const struct pc_instance *instance, const struct search *search,
			uint64_t id, const struct traces *traces)
{
	const struct pc_quota *quota = search->quota ? &traces->quotas[search->quota] : NULL;
	bool may_have = search->after == ALWAYS || (search->after & traces->events);

	if (traces->written && quota && search->is_queue && quota->added <= PLACES_MAX)
		return purge_ids(instance, search->map, id, quota->added);
	return purge(instance, search, id, PC_GENERATION_MASK,
		     may_have && (!quota || quota->added) ? NULL : traces->written);
}

int pc_purge_session(const struct pc_instance *instance, uint64_t id, bool is_all_ours)
{
	struct traces traces = { instance->written };
	struct pc_session session = { 0 };
	struct pc_counters counters = { 0 };
	bool is_known = !pc_map_find_session(instance, id, &session) &&
			!pc_map_get(instance, "tallies", &id, &counters);
	bool had_files =
		!is_known || session.file_backend || session.generation ||
		(traces.written && !is_all_ours) ||
		!pc_map_get(instance, "file_volumes", &(struct pc_id_key){ id, PC_ROOT_UNKNOWN },
			    &(struct pc_volume){ 0 });

	traces.events = counters.seen | (counters.questions ? LOOKUPS | OPEN_QUESTIONS : 0);
	if (!is_known || !is_all_ours ||
	    (session.kind != PC_SESSION_RUN && session.kind != PC_SESSION_PROBE) ||
	    (traces.written && traces.written->are_partial) || !pc_instance_is_current(instance))
		traces.written = NULL;
	PC_TRY(purge_traces(instance, searches, id, &traces));
	read_quotas(instance, id, &traces);
	for (const struct search *each = searches + 1; each < searches + PC_COUNT(searches); each++)
		if (each->only_after ? !is_known || (each->after & traces.events) :
				       had_files || !pc_text_starts_with(each->map, "file_"))
			PC_TRY(purge_traces(instance, each, id, &traces));
	if (traces.written && !traces.has_quotas)
		return 0;
	PC_TRY(purge_ids(instance, "shares", id, PC_QUOTA_TABLES));
	return recount_totals(instance);
}

int pc_purge_policy(const struct pc_instance *instance, uint64_t id, uint16_t generation)
{
	uint64_t key = PC_POLICY_KEY(id, generation);

	for (size_t i = 0; i < PC_COUNT(searches); i++)
		if (searches[i].of_policy)
			PC_TRY(purge(instance, &searches[i], key, 0, NULL));
	return generation ? purge(instance, &(struct search){ "hosts" }, key, 0, NULL) : 0;
}

int pc_purge_member(const struct pc_instance *instance, uint64_t cgroup)
{
	PC_TRY(purge(instance, &(struct search){ "members", .in_value = true }, cgroup, 0, NULL));
	return purge(instance, &(struct search){ "member_names", .in_value = true }, cgroup, 0,
		     NULL);
}
