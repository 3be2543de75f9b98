// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/nesting.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "loader/link_pins.h"
#include "sys/cgroup.h"

struct ranked {
	uint64_t id;
	size_t depth;
};

struct search {
	struct pc_nest *nest;
	const char *cgroup_path;
	PC_VEC(struct ranked) outer;
};

static void consider_session(struct search *s, const char *own, uint64_t id)
{
	__strings pc_strings pin_dirs = { 0 };
	bool is_outer = false, is_inner = false;
	size_t depth = 0;

	pc_link_pins_list_all(own, &pin_dirs);
	pc_vec_each(pin_dir, &pin_dirs) {
		__free char *path = pc_link_pins_cgroup_path(*pin_dir);
		bool above = path && pc_path_is_within(s->cgroup_path, path);
		bool below = path && pc_path_is_within(path, s->cgroup_path);
		__close int cgroup = above || below ? pc_link_pins_open_cgroup(*pin_dir) : -1;

		depth = depth ?: strlen(path ?: "");
		if (cgroup < 0)
			continue;
		s->nest->slots |= 1U << (pc_link_pins_nest_slot(*pin_dir) % PC_NEST_SLOTS);
		s->nest->here = above && below ? id : s->nest->here;
		is_outer |= above;
		is_inner |= !above;
	}
	if (is_outer)
		pc_vec_push(&s->outer, (struct ranked){ id, depth });
	else if (is_inner)
		pc_vec_push(&s->nest->inner, id);
}

static int compare_depths(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return (a->depth > b->depth) - (a->depth < b->depth);
}

void pc_nest_find(const struct pc_instance *instance, const char *cgroup_path, struct pc_nest *nest)
{
	struct search s = { nest, cgroup_path };
	__strings pc_strings names = { 0 };

	pc_dir_list(instance->pins, "sessions", DT_DIR, &names);
	pc_vec_each(name, &names) {
		__free char *own = pc_format("%s/sessions/%s", instance->pin_dir, *name);

		consider_session(&s, own, strtoull(*name, NULL, 16));
	}
	if (s.outer.len)
		qsort(s.outer.items, s.outer.len, sizeof(*s.outer.items), compare_depths);
	pc_vec_each(session, &s.outer)
		pc_vec_push(&nest->outer, session->id);
	free(s.outer.items);
}

void pc_nest_clear(struct pc_nest *nest)
{
	free(nest->outer.items);
	free(nest->inner.items);
	*nest = (struct pc_nest){ 0 };
}

bool pc_session_ids_contain(const pc_session_ids *ids, uint64_t session)
{
	pc_vec_each(id, ids)
		if (*id == session)
			return true;
	return false;
}

bool pc_nest_is_in(const struct pc_nest *nest, uint64_t session)
{
	return pc_session_ids_contain(&nest->outer, session);
}

int pc_nest_pick_slot(const struct pc_nest *nest, int wanted)
{
	if (!(nest->slots >> wanted & 1))
		return wanted;
	for (int nest_slot = 0; nest_slot < PC_NEST_SLOTS; nest_slot++)
		if (!(nest->slots >> nest_slot & 1))
			return nest_slot;
	return pc_fail(ELOOP, "sessions cannot be nested more than %d deep", PC_NEST_SLOTS);
}

int pc_sessions_of_process(const struct pc_instance *instance, pid_t pid, pc_session_ids *ids)
{
	__nest struct pc_nest nest = { 0 };
	__free char *path = NULL;

	PC_TRY(pc_cgroup_of(pid, &path));
	pc_nest_find(instance, path, &nest);
	pc_vec_each(id, &nest.outer)
		pc_vec_push(ids, *id);
	return 0;
}

bool pc_session_holds_process(const struct pc_instance *instance, uint64_t session, pid_t pid)
{
	__vec pc_session_ids around = { 0 };

	pc_sessions_of_process(instance, pid, &around);
	return pc_session_ids_contain(&around, session);
}

bool pc_session_has_started_caller(const struct pc_instance *instance, uint64_t session)
{
	struct pc_process_stat stat;

	for (pid_t pid = getpid(); pid && !pc_process_stat(pid, &stat); pid = stat.parent)
		if (pc_session_holds_process(instance, session, pid))
			return true;
	return false;
}
