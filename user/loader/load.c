// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/load.h"

#include <bpf/bpf.h>
#include <linux/capability.h>

#include "base/file.h"
#include "loader/load_ahead.h"
#include "loader/upgrade.h"

/* A probe may need a nest slot while its group is being loaded. */
static void lock(struct pc_instance *instance)
{
	if (!instance->loading++)
		pc_instance_lock(instance, PC_LOCK_LOAD, true);
}

static void unlock(struct pc_instance *instance)
{
	if (!--instance->loading)
		pc_instance_unlock(instance, PC_LOCK_LOAD);
}

static bool is_pinned(const struct pc_instance *instance, const char *name)
{
	return instance->pins >= 0 && !faccessat(instance->pins, name, F_OK, 0);
}

bool pc_prog_group_is_loaded(const struct pc_instance *instance, enum pc_prog_group group)
{
	return is_pinned(instance, pc_prog_group_name(group));
}

/* The group appears whole, by a rename, or not at all. */
static int stage(struct pc_instance *instance, struct pc_programs *set, const char *name,
		 pc_prog_group_probe *probe)
{
	__free char *staging = pc_format("%s/loading-%s", instance->pin_dir, name);
	int result;

	PC_TRY(pc_dir_remove(AT_FDCWD, staging));
	result = pc_load_ahead_take(instance, set) ?: pc_programs_pin(instance, set, staging);
	if (!result && probe)
		result = probe(instance);
	if (!result && renameat(AT_FDCWD, staging, instance->pins, name))
		result = pc_fail_errno("cannot rename %s", staging);
	if (result)
		pc_dir_remove(AT_FDCWD, staging);
	return result;
}

static int load(struct pc_instance *instance, enum pc_prog_group group, int nest_slot,
		pc_prog_group_probe *probe)
{
	__cleanup(pc_programs_free) struct pc_programs set = { group, nest_slot };
	__free char *name = pc_nest_slot_name(pc_prog_group_name(group), nest_slot);
	int result = 0;

	if (is_pinned(instance, name))
		return 0;
	lock(instance);
	if (!pc_instance_is_current(instance))
		result = pc_fail(ESTALE,
				 "the pinned programs are now another version's; start this again");
	else if (!is_pinned(instance, name))
		result = stage(instance, &set, name, probe);
	unlock(instance);
	return result;
}

static int bring_up_to_date(struct pc_instance *instance)
{
	int result;

	if (pc_instance_is_current(instance) || pc_upgrade_is_behind_us())
		return 0;
	lock(instance);
	result = pc_instance_is_current(instance) ? 0 : pc_upgrade(instance);
	unlock(instance);
	return result;
}

/* Whether @result is the kernel's word on the group, and not on a process that lacks a right. */
static bool is_lasting(int result)
{
	return result == -ESRCH || result == -ENOTSUP ||
	       (result == -EPERM && pc_has_capability(CAP_SYS_ADMIN));
}

int pc_prog_group_load(struct pc_instance *instance, enum pc_prog_group group,
		       pc_prog_group_probe *probe)
{
	__free char *marker = pc_format("%s" PC_REFUSED, pc_prog_group_name(group));
	__free char *refusal = NULL;
	int result;

	if (group == PC_PROGS_CORE)
		PC_TRY(bring_up_to_date(instance));
	refusal = pc_file_read_link(instance->pins, marker);
	if (refusal)
		return pc_fail(ENOTSUP, "%s", refusal);
	result = load(instance, group, 0, probe);

	/*
	 * The kernel would say the same next time, and asking takes longer than a session's start.
	 */
	if (group != PC_PROGS_CORE && is_lasting(result) &&
	    symlinkat(pc_error_message(), instance->pins, marker) && errno != EEXIST)
		return pc_fail_errno("cannot write to %s", instance->pin_dir);
	return result;
}

int pc_nest_slot_load(struct pc_instance *instance, int nest_slot)
{
	return load(instance, PC_PROGS_CORE, nest_slot, NULL);
}

uint64_t pc_prog_group_misses(const struct pc_instance *instance, enum pc_prog_group group)
{
	__strings pc_strings names = { 0 };
	uint64_t misses = 0;

	pc_dir_list(instance->pins, pc_prog_group_name(group), DT_REG, &names);
	pc_vec_each(name, &names) {
		__close int link = pc_instance_get(instance, pc_prog_group_name(group), *name);
		__close int program = -1;
		struct bpf_link_info link_info = { 0 };
		struct bpf_prog_info info = { 0 };

		if (link < 0 ||
		    bpf_obj_get_info_by_fd(link, &link_info, &(__u32){ sizeof(link_info) }))
			continue;
		program = bpf_prog_get_fd_by_id(link_info.prog_id);
		if (program >= 0 &&
		    !bpf_obj_get_info_by_fd(program, &info, &(__u32){ sizeof(info) }))
			misses += info.recursion_misses;
	}
	return misses;
}
