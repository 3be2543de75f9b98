// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/load_ahead.h"

#include <pthread.h>

#include "loader/load.h"

struct pc_load_ahead {
	const struct pc_instance *instance;
	enum pc_prog_group first, last;
	pthread_t thread;
	bool is_running;
	struct outcome {
		struct pc_programs set;
		bool is_there;
		int result;
		char *message;
	} outcomes[PC_PROG_GROUPS];
};

static int load_group(struct pc_load_ahead *ahead, enum pc_prog_group group)
{
	struct outcome *outcome = &ahead->outcomes[group];

	*outcome = (struct outcome){ { group }, true };
	outcome->result = pc_programs_load(ahead->instance, &outcome->set);
	if (outcome->result)
		outcome->message = pc_strdup(pc_error_message());
	return outcome->result;
}

static void *load_first_accepted(void *context)
{
	struct pc_load_ahead *ahead = context;
	enum pc_prog_group group = ahead->first;

	while (group <= ahead->last && load_group(ahead, group))
		group++;
	return NULL;
}

/*
 * A load that fails makes libbpf unpin the maps that it made, though another load may have taken
 * them up. So they are all made first, and under the lock, by loading the smallest group.
 */
static int make_maps(struct pc_instance *instance)
{
	int result;

	pc_instance_lock(instance, PC_LOCK_LOAD, true);
	result = pc_prog_group_is_loaded(instance, PC_PROGS_CORE) ?
			 -EEXIST :
			 load_group(instance->ahead, PC_PROGS_LABELS);
	pc_instance_unlock(instance, PC_LOCK_LOAD);
	return result;
}

void pc_load_ahead(struct pc_instance *instance, enum pc_prog_group first, enum pc_prog_group last)
{
	struct pc_load_ahead *ahead;

	if (pc_prog_group_is_loaded(instance, PC_PROGS_CORE) || !pc_instance_is_current(instance))
		return;
	ahead = instance->ahead = pc_alloc(sizeof(*ahead));
	*ahead = (struct pc_load_ahead){ instance, first, last };
	ahead->is_running = !make_maps(instance) &&
			    !pthread_create(&ahead->thread, NULL, load_first_accepted, ahead);
}

void pc_load_ahead_wait(struct pc_load_ahead *ahead)
{
	if (!ahead || !ahead->is_running)
		return;
	pthread_join(ahead->thread, NULL);
	ahead->is_running = false;
}

int pc_load_ahead_take(struct pc_instance *instance, struct pc_programs *set)
{
	struct pc_load_ahead *ahead = instance->ahead;
	struct outcome *outcome;

	if (!ahead)
		return pc_programs_load(instance, set);
	if (set->group >= ahead->first && set->group <= ahead->last)
		pc_load_ahead_wait(ahead);
	outcome = &ahead->outcomes[set->group];
	if (!outcome->is_there)
		return pc_programs_load(instance, set);
	outcome->is_there = false;
	set->bpf = pc_take(outcome->set.bpf);
	return outcome->result ? pc_fail(-outcome->result, "%s", outcome->message) : 0;
}

void pc_load_ahead_free(struct pc_load_ahead *ahead)
{
	if (!ahead)
		return;
	pc_load_ahead_wait(ahead);
	for (size_t i = 0; i < PC_COUNT(ahead->outcomes); i++) {
		pc_programs_free(&ahead->outcomes[i].set);
		free(ahead->outcomes[i].message);
	}
	free(ahead);
}
