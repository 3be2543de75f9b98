// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/lock_down.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>

#include "cgroup/probe.h"
#include "confine/confine.h"
#include "loader/load.h"
#include "loader/maps.h"

static int lock(const struct pc_session_cgroup *cg, void *unused)
{
	__close int directory = open(cg->instance->state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct pc_identify state;

	if (directory < 0)
		return pc_fail_errno("cannot open %s", cg->instance->state_dir);
	PC_TRY(pc_map_identify(cg->instance, directory, NULL, &state));
	PC_TRY(pc_map_put(cg->instance, "locked_state", &(uint32_t){ 0 }, &state.inode));
	return pc_map_put(cg->instance, "locked_down", &cg->session, &(uint32_t){ 1 });
}

static bool is_powerless(const struct pc_session_cgroup *cg, void *unused)
{
	return unshare(CLONE_NEWNS) && errno == EPERM && access(cg->instance->state_dir, R_OK) &&
	       access(cg->pin_dir, F_OK);
}

static int probe(struct pc_instance *instance)
{
	return pc_probe_run(instance,
			    (struct pc_probe){ is_powerless, .failure = "root kept its powers",
					       .prepare = lock });
}

struct search {
	const struct pc_instance *instance;
	uint64_t found;
};

static int note_if_live(const void *key, size_t key_size, const void *value, void *context)
{
	struct search *search = context;
	struct pc_session session;

	if (!pc_map_find_session(search->instance, *(const uint64_t *)key, &session) &&
	    !session.closed && session.kind != PC_SESSION_PROBE)
		search->found = session.id;
	return 0;
}

int pc_locked_session(const struct pc_instance *instance, uint64_t *id)
{
	struct search search = { instance };

	if (pc_prog_group_is_loaded(instance, PC_PROGS_LOCK_DOWN))
		PC_TRY(pc_map_each(instance, "locked_down", note_if_live, &search));
	*id = search.found;
	return 0;
}

int pc_lock_down(const struct pc_session_cgroup *cg)
{
	uint64_t other;
	int result;

	PC_TRY(pc_locked_session(cg->instance, &other));
	if (other)
		return pc_fail(EBUSY,
			       "session " PC_ID_FORMAT
			       " is locked down already, and has all of this machine's containers",
			       other);
	result = pc_prog_group_load(cg->instance, PC_PROGS_GUARD, pc_probe_guard) ?:
			 pc_prog_group_load(cg->instance, PC_PROGS_LOCK_DOWN, probe);
	return result ? pc_context(result, "cannot lock the job down") : lock(cg, NULL);
}
