// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kernel/maps.h"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/text.h"

#define BATCH 1024
#define LONGEST_PROGRAM (20 * PC_MILLISECOND)

static int write_failure(const char *map)
{
	if (errno == E2BIG || errno == ENOSPC)
		return pc_fail(
			errno,
			"the kernel's table of %s is full; wait for other sessions to end, or use a smaller policy",
			map);
	return pc_fail_errno("cannot write to the kernel's table of %s", map);
}

int pc_map_get(const struct pc_instance *instance, const char *map, const void *key, void *value)
{
	__close int fd = pc_instance_map(instance, map);

	PC_TRY(fd);
	if (bpf_map_lookup_elem(fd, key, value))
		return pc_fail_errno("cannot read the kernel's table of %s", map);
	return 0;
}

int pc_map_put(const struct pc_instance *instance, const char *map, const void *key,
	       const void *value)
{
	__close int fd = pc_instance_map(instance, map);

	PC_TRY(fd);
	if (!value)
		return bpf_map_delete_elem(fd, key) && errno != ENOENT ? write_failure(map) : 0;
	return bpf_map_update_elem(fd, key, value, BPF_ANY) ? write_failure(map) : 0;
}

int pc_map_add(const struct pc_instance *instance, const char *map, const void *key,
	       const void *value)
{
	__close int fd = pc_instance_map(instance, map);

	PC_TRY(fd);
	return bpf_map_update_elem(fd, key, value, BPF_NOEXIST) && errno != EEXIST ?
		       write_failure(map) :
		       0;
}

int pc_map_put_many(const struct pc_instance *instance, const char *map, const void *keys,
		    const void *values, size_t count)
{
	__close int fd = -1;

	if (!count)
		return 0;
	fd = pc_instance_map(instance, map);
	PC_TRY(fd);
	return bpf_map_update_batch(fd, keys, values, &(__u32){ count }, NULL) ?
		       write_failure(map) :
		       0;
}

/* The entries of one map that hold a session's id at some offset of their key or value. */
struct search {
	const char *map;
	size_t offset;
	bool in_value;
	bool of_policy; /* the id is a policy key */
};

struct matches {
	const struct search *search;
	uint64_t id, ignored;
	size_t key_size;
	PC_VEC(uint8_t) keys;
};

int pc_map_each(const struct pc_instance *instance, const char *map, pc_map_visitor *visit,
		void *context)
{
	__close int fd = pc_instance_map(instance, map);
	struct bpf_map_info info = { 0 };
	__free uint8_t *keys = NULL, *values = NULL, *cursor = NULL;
	int result = 0;

	PC_TRY(fd);
	if (bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) }))
		return pc_fail_errno("cannot read the kernel's table of %s", map);
	keys = pc_must(reallocarray(NULL, BATCH, info.key_size));
	values = pc_must(reallocarray(NULL, BATCH, info.value_size));
	cursor = pc_alloc(info.key_size);
	for (bool first = true; !result; first = false) {
		__u32 count = BATCH;

		result = bpf_map_lookup_batch(fd, first ? NULL : cursor, cursor, keys, values,
					      &count, NULL);
		if (result && result != -ENOENT)
			return pc_fail_errno("cannot read the kernel's table of %s", map);
		for (size_t i = 0; i < count; i++)
			PC_TRY(visit(keys + i * info.key_size, info.key_size,
				     values + i * info.value_size, context));
	}
	return 0;
}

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

uint32_t pc_map_set_id(const struct pc_instance *instance)
{
	__close int fd = instance->pins < 0 ? -1 : pc_instance_map(instance, "tallies");
	struct bpf_map_info info = { 0 };

	return fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) }) ? 0 : info.id;
}

bool pc_map_set_is_elsewhere(const struct pc_instance *instance, uint32_t id)
{
	__close int fd = -1;

	if (!id || id == pc_map_set_id(instance))
		return false;
	fd = bpf_map_get_fd_by_id(id);
	return fd >= 0 || errno != ENOENT;
}

int pc_map_find_session(const struct pc_instance *instance, uint64_t id, struct pc_session *session)
{
	struct pc_tally tally;
	int result = pc_map_get(instance, "tallies", &id, &tally) ?:
			     pc_map_get(instance, "sessions", &tally.cgroup, session);

	return result == -ENOENT ? pc_fail(ENOENT, "the kernel does not know the session") : result;
}

/* A map that is missing belongs to programs that have not been loaded. */
static int purge(const struct pc_instance *instance, const struct search *search, uint64_t id,
		 uint64_t ignored)
{
	__cleanup(clear_matches) struct matches matches = { search, id, ignored };
	__close int fd = pc_instance_map(instance, search->map);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	PC_TRY(pc_map_each(instance, search->map, match, &matches));
	for (size_t at = 0; at < matches.keys.len; at += matches.key_size)
		if (bpf_map_delete_elem(fd, matches.keys.items + at) && errno != ENOENT)
			return pc_fail_errno("cannot clear the kernel's table of %s", search->map);
	return 0;
}

/* The session goes first: without it, the programs deny and learn nothing more. */
static const struct search searches[] = {
	{ "sessions", offsetof(struct pc_session, id), .in_value = true },
	{ "file_systems", .of_policy = true },
	{ "file_roots", .of_policy = true },
	{ "file_volumes", .of_policy = true },
	{ "file_marks", .of_policy = true },
	{ "file_ignores", .of_policy = true },
	{ "file_secrets", .of_policy = true },
	{ "file_holds" },
	{ "file_verdicts" },
	{ "file_reported" },
	{ "file_earlier" },
	{ "file_owners", .in_value = true },
	{ "prefixes", offsetof(struct pc_prefix_key, session), .of_policy = true },
	{ "nodes", .of_policy = true },
	{ "rules", .of_policy = true },
	{ "hosts" }, /* some are a policy's, but the first one's share keys with the session's own
		      */
	{ "open_sockets", .of_policy = true },
	{ "questions" },
	{ "gathered" },
	{ "grants" },
	{ "static_grants" },
	{ "aliases" },
	{ "counted_names" },
	{ "callers" },
	{ "job_owners" },
	{ "members" },
	{ "member_names" },
	{ "refusals" },
	{ "tallies" },
};

int pc_map_purge(const struct pc_instance *instance, uint64_t id)
{
	struct pc_session session = { 0 };
	bool had_files = pc_map_find_session(instance, id, &session) || session.file_backend ||
			 session.generation;

	for (size_t i = 0; i < PC_COUNT(searches); i++)
		if (had_files || !pc_text_starts_with(searches[i].map, "file_"))
			PC_TRY(purge(instance, &searches[i], id, PC_GENERATION_MASK));
	return 0;
}

int pc_map_purge_policy(const struct pc_instance *instance, uint64_t id, uint16_t generation)
{
	for (size_t i = 0; i < PC_COUNT(searches); i++)
		if (searches[i].of_policy)
			PC_TRY(purge(instance, &searches[i], PC_POLICY_KEY(id, generation), 0));
	return generation ? purge(instance, &(struct search){ "hosts" },
				  PC_POLICY_KEY(id, generation), 0) :
			    0;
}

int pc_map_purge_member(const struct pc_instance *instance, uint64_t cgroup)
{
	PC_TRY(purge(instance, &(struct search){ "members", .in_value = true }, cgroup, 0));
	return purge(instance, &(struct search){ "member_names", .in_value = true }, cgroup, 0);
}

/* This waits for an RCU grace period. Kernels with nohz_full refuse it. */
void pc_map_await_programs(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0))
		pc_clock_sleep(LONGEST_PROGRAM);
}

int pc_map_identify(const struct pc_instance *instance, int fd, const struct pc_traced_fs *fs,
		    struct pc_identify *file)
{
	__close int program = pc_instance_get(instance, "core", "identify");

	PC_TRY(program);
	return pc_map_identify_by(program, fd, fs, file);
}

int pc_map_identify_by(int program, int fd, const struct pc_traced_fs *fs, struct pc_identify *file)
{
	struct pc_identify request = { .fd = fd };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &request, .ctx_size_in = sizeof(request));

	if (fs)
		request.fs = *fs;
	if (bpf_prog_test_run_opts(program, &run) || run.retval)
		return pc_fail_errno("cannot identify the file");
	*file = request;
	return 0;
}
