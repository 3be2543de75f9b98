// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/upgrade.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "loader/programs.h"

typedef PC_VEC(struct pc_programs) sets;

static void clear_sets(sets *all)
{
	pc_vec_each(set, all)
		pc_programs_free(set);
	free(all->items);
}

bool pc_upgrade_is_behind_us(void)
{
	struct stat program;

	return !stat("/proc/self/exe", &program) && !program.st_nlink;
}

static char *directory_of(const struct pc_instance *instance, const struct pc_programs *set)
{
	__free char *name = pc_nest_slot_name(pc_prog_group_name(set->group), set->nest_slot);

	return pc_format("%s/%s", instance->pin_dir, name);
}

static int load_if_pinned(const struct pc_instance *instance, struct pc_programs set, sets *all)
{
	__free char *directory = directory_of(instance, &set);

	if (access(directory, F_OK))
		return 0;
	pc_vec_push(all, set);
	return pc_programs_load(instance, &all->items[all->len - 1]);
}

/* Nothing lasts in a workspace, so each build has its own, of its own size. */
static int load_all(const struct pc_instance *instance, sets *all)
{
	unlinkat(instance->pins, "maps/workspaces", 0);
	for (enum pc_prog_group group = 0; group < PC_PROG_GROUPS; group++) {
		__free char *marker = pc_format("%s" PC_REFUSED, pc_prog_group_name(group));

		unlinkat(instance->pins, marker, 0);
		PC_TRY(load_if_pinned(instance, (struct pc_programs){ group }, all));
	}
	for (int nest_slot = 1; nest_slot < PC_NEST_SLOTS; nest_slot++)
		PC_TRY(load_if_pinned(instance, (struct pc_programs){ PC_PROGS_CORE, nest_slot },
				      all));
	return 0;
}

int pc_upgrade_session(const struct pc_instance *instance, uint64_t session)
{
	__free char *own = pc_instance_session_dir(instance, session);
	__strings pc_strings pin_dirs = { 0 };

	pc_link_pins_list_all(own, &pin_dirs);
	pc_vec_each(pin_dir, &pin_dirs)
		PC_TRY(pc_link_pins_update(instance, *pin_dir));
	return 0;
}

/* The other build's programs may have changed file labels without keeping their summaries. */
static int void_summaries(const struct pc_instance *instance)
{
	if (faccessat(instance->pins, "maps/label_crowd_age", F_OK, 0))
		return 0;
	return pc_map_put(instance, "label_crowd_age", &(uint32_t){ 0 },
			  &(int64_t){ pc_clock_now(CLOCK_BOOTTIME) });
}

int pc_upgrade(const struct pc_instance *instance)
{
	__cleanup(clear_sets) sets all = { 0 };
	__strings pc_strings sessions = { 0 };
	int result = load_all(instance, &all);

	if (result)
		return pc_context(
			result,
			"cannot replace the programs of another portcullis version, which stay in force until 'portcullis unload'");
	PC_TRY(void_summaries(instance));
	pc_vec_each(set, &all) {
		__free char *directory = directory_of(instance, set);

		PC_TRY(pc_programs_pin(instance, set, directory));
	}
	PC_TRY(void_summaries(instance));
	pc_dir_list(instance->pins, "sessions", DT_DIR, &sessions);
	pc_vec_each(id, &sessions)
		PC_TRY(pc_upgrade_session(instance, strtoull(*id, NULL, 16)));
	return pc_instance_set_current(instance);
}
