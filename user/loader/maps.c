// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/maps.h"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/json.h"

#define WRITTEN_KEYS_MAX 4096

/* @fd is open on @map, whose name has to last. With no @written, this does nothing. */
static void remember_keys(struct pc_written_keys *written, const char *map, int fd,
			  const void *keys, size_t count)
{
	struct bpf_map_info info = { 0 };

	if (!written)
		return;
	written->are_partial |= written->list.len + count > WRITTEN_KEYS_MAX ||
				bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) });
	for (size_t i = 0, size = info.key_size; !written->are_partial && i < count; i++)
		pc_vec_push(&written->list,
			    (struct pc_written_key){
				    map,
				    memcpy(pc_alloc(size), (const char *)keys + i * size, size),
				    size });
}

void pc_written_keys_free(struct pc_written_keys *written)
{
	if (!written)
		return;
	pc_vec_each(entry, &written->list)
		free(entry->key);
	free(written->list.items);
	free(written);
}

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
	remember_keys(instance->written, map, fd, key, 1);
	return bpf_map_update_elem(fd, key, value, BPF_ANY) ? write_failure(map) : 0;
}

int pc_map_add(const struct pc_instance *instance, const char *map, const void *key,
	       const void *value)
{
	__close int fd = pc_instance_map(instance, map);

	PC_TRY(fd);
	remember_keys(instance->written, map, fd, key, 1);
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
	remember_keys(instance->written, map, fd, keys, count);
	return bpf_map_update_batch(fd, keys, values, &(__u32){ count }, NULL) ?
		       write_failure(map) :
		       0;
}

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
	struct pc_counters counters;
	int result = pc_map_get(instance, "tallies", &id, &counters) ?:
			     pc_map_get(instance, "sessions", &counters.cgroup, session);

	return result == -ENOENT ? pc_fail(ENOENT, "the kernel does not know the session") : result;
}

/* This waits for an RCU grace period. Kernels with nohz_full refuse it. */
void pc_map_await_programs(void)
{
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0))
		pc_clock_sleep(LONGEST_PROGRAM);
}

int pc_program_run(int program, void *context, size_t size)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = context, .ctx_size_in = size);

	if (bpf_prog_test_run_opts(program, &run))
		return pc_fail_errno("cannot run a BPF program");
	return (int)run.retval;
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
	int result;

	if (fs)
		request.fs = *fs;
	PC_TRY(result = pc_program_run(program, &request, sizeof(request)));
	if (result)
		return pc_fail(EBADF, "cannot identify the file");
	*file = request;
	return 0;
}

/* That filesystem holds no files, so the text is the one value of an array. */
int pc_pin_json(const char *path, const json_t *value)
{
	__free char *text = pc_json_dump(value), *draft = pc_format("%s-%d", path, getpid());
	/*
	 * For a name, libbpf would first load a program to try whether the kernel knows of names.
	 */
	__close int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t),
					strlen(text) + 1, 1, NULL);

	if (fd < 0)
		return pc_fail(errno, "cannot make a BPF map: %m%s",
			       errno == EPERM ? "; this needs CAP_BPF" : "");
	unlink(draft);
	if (bpf_map_update_elem(fd, &(uint32_t){ 0 }, text, BPF_ANY) || bpf_obj_pin(fd, draft) ||
	    rename(draft, path))
		return pc_fail_errno("cannot pin %s", path);
	return 0;
}

json_t *pc_pinned_json(const char *path)
{
	__close int fd = bpf_obj_get(path);
	struct bpf_map_info info = { 0 };
	__free char *text = NULL;

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) }))
		return NULL;
	text = pc_alloc(info.value_size + 1);
	return bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, text) ?
		       NULL :
		       json_loads(text, JSON_ALLOW_NUL, NULL);
}
