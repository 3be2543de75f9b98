// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/session_cgroup.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "loader/purge.h"
#include "sys/cgroup.h"

int pc_session_cgroup_check_level(const char *cgroup_path)
{
	int level = 0;

	for (; *cgroup_path; cgroup_path++)
		level += *cgroup_path == '/';
	if (level > PC_SESSION_LEVEL_MAX)
		return pc_fail(ELOOP, "this cgroup is nested too deeply; start from a higher one");
	return 0;
}

static struct pc_session_cgroup *new_handle(struct pc_instance *instance, uint64_t id)
{
	struct pc_session_cgroup *cg = pc_alloc(sizeof(*cg));

	cg->instance = instance;
	cg->session = id;
	cg->pin_dir = pc_instance_session_dir(instance, id);
	cg->fd = -1;
	return cg;
}

static int take_id(const struct pc_instance *instance, uint64_t *id)
{
	arc4random_buf(id, sizeof(*id));
	return pc_instance_lock(instance, *id, false) ? 0 :
							pc_fail_errno("cannot lock the session");
}

static int make_cgroup(struct pc_session_cgroup *cg)
{
	if (mkdir(cg->path, 0755) ||
	    (cg->fd = open(cg->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return pc_fail(
			errno,
			"cannot create the cgroup %s: %m; its parent must be writable, and below its limits on depth and descendants",
			cg->path);
	return 0;
}

/* The pins name the cgroup before it exists, so a sweep finds it whenever we die. */
static int claim_nest_slot(struct pc_session_cgroup *cg, uint64_t borrowed)
{
	int nest_slot;

	pc_nest_find(cg->instance, cg->path, &cg->nest);
	if (cg->nest.here)
		return pc_fail(EEXIST, "%s already belongs to session " PC_ID_FORMAT, cg->path,
			       cg->nest.here);
	nest_slot = pc_nest_pick_slot(&cg->nest, 0);
	PC_TRY(nest_slot);
	PC_TRY(pc_link_pins_create(cg->pin_dir, cg->path, borrowed, nest_slot));
	return borrowed ? 0 : make_cgroup(cg);
}

static int pin_cgroup(struct pc_session_cgroup *cg, uint64_t borrowed)
{
	int result;

	PC_TRY(pc_session_cgroup_check_level(cg->path));
	pc_instance_lock(cg->instance, PC_LOCK_NEST, true);
	result = claim_nest_slot(cg, borrowed);
	if (result)
		pc_dir_remove(AT_FDCWD, cg->pin_dir);
	pc_instance_unlock(cg->instance, PC_LOCK_NEST);
	return result;
}

int pc_session_cgroup_create(struct pc_instance *instance, pid_t beside,
			     struct pc_session_cgroup **made)
{
	__session_cgroup struct pc_session_cgroup *cg = NULL;
	__free char *parent = NULL;
	uint64_t id;

	PC_TRY(pc_cgroup_of(beside, &parent));
	PC_TRY(take_id(instance, &id));
	cg = new_handle(instance, id);
	cg->is_own = true;
	cg->path = pc_format("%s" PC_CGROUP_PREFIX PC_ID_FORMAT, parent, cg->session);
	PC_TRY(pin_cgroup(cg, 0));
	*made = pc_take(cg);
	return 0;
}

int pc_session_cgroup_borrow(struct pc_instance *instance, const char *cgroup_path,
			     uint64_t *holder, struct pc_session_cgroup **made)
{
	__session_cgroup struct pc_session_cgroup *cg = NULL;
	uint64_t id, cgroup;
	int result;

	PC_TRY(take_id(instance, &id));
	cg = new_handle(instance, id);
	cg->is_borrowed = true;
	cg->path = pc_strdup(cgroup_path);
	cg->fd = open(cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (cg->fd < 0)
		return pc_fail_errno("cannot open the cgroup %s", cgroup_path);
	PC_TRY(pc_cgroup_id(cg->fd, &cgroup));
	result = pin_cgroup(cg, cgroup);
	*holder = cg->nest.here;
	PC_TRY(result);
	*made = pc_take(cg);
	return 0;
}

struct pc_session_cgroup *pc_session_cgroup_find(struct pc_instance *instance, uint64_t id,
						 const char *cgroup_path)
{
	struct pc_session_cgroup *cg = new_handle(instance, id);

	cg->is_borrowed = pc_link_pins_borrowed(cg->pin_dir);
	cg->path = pc_link_pins_cgroup_path(cg->pin_dir);
	if (cg->path) {
		cg->fd = pc_link_pins_open_cgroup(cg->pin_dir);
	} else if (cgroup_path) {
		cg->path = pc_strdup(cgroup_path);
		cg->fd = open(cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	return cg;
}

void pc_session_cgroup_free(struct pc_session_cgroup *cg)
{
	if (!cg)
		return;
	pc_instance_unlock(cg->instance, cg->session);
	pc_close_at(&cg->fd);
	pc_nest_clear(&cg->nest);
	free(cg->path);
	free(cg->pin_dir);
	free(cg);
}

int pc_session_cgroup_attach(struct pc_session_cgroup *cg, struct pc_session *settings)
{
	struct pc_counters counters = { .seq = 1 }; /* the first event is session_start */
	uint64_t cgroup, secret;

	PC_TRY(pc_cgroup_id(cg->fd, &cgroup));
	arc4random_buf(&secret, sizeof(secret));
	settings->id = cg->session;
	settings->cgroup = counters.cgroup = cgroup;
	settings->secret = secret;
	PC_TRY(pc_map_put(cg->instance, "tallies", &cg->session, &counters));
	PC_TRY(pc_map_put(cg->instance, "sessions", &cgroup, settings));
	return pc_link_pins_attach(cg->instance, cg->pin_dir, cg->fd, cgroup);
}

static bool is_pinned(const struct pc_session_cgroup *cg)
{
	return cg->instance->pins >= 0 && !access(cg->pin_dir, F_OK);
}

int pc_session_cgroup_counters(const struct pc_session_cgroup *cg, struct pc_counters *counters)
{
	if (!is_pinned(cg))
		return pc_fail(ENOENT, "the session's pins are gone");
	return pc_map_get(cg->instance, "tallies", &cg->session, counters);
}

int64_t pc_session_cgroup_connections(const struct pc_session_cgroup *cg)
{
	struct pc_counters counters;

	return pc_session_cgroup_counters(cg, &counters) ? 0 : counters.connections;
}

int pc_session_cgroup_close(struct pc_session_cgroup *cg)
{
	struct pc_session settings;
	int result =
		is_pinned(cg) ? pc_map_find_session(cg->instance, cg->session, &settings) : -ENOENT;

	if (result)
		return result == -ENOENT ? 0 : result;
	settings.closed = true;
	return pc_map_put(cg->instance, "sessions", &settings.cgroup, &settings);
}

int pc_session_cgroup_kill(const struct pc_session_cgroup *cg)
{
	__strings pc_strings members = { 0 };

	if (cg->fd >= 0 && !cg->is_borrowed)
		PC_TRY(pc_cgroup_kill(cg->fd));
	pc_link_pins_list_members(cg->pin_dir, &members);
	pc_vec_each(member, &members) {
		__close int cgroup = pc_link_pins_open_cgroup(*member);

		if (cgroup >= 0)
			PC_TRY(pc_cgroup_kill(cgroup));
	}
	return 0;
}

int pc_session_cgroup_release(const struct pc_session_cgroup *cg)
{
	__strings pc_strings pin_dirs = { 0 };

	pc_link_pins_list_all(cg->pin_dir, &pin_dirs);
	for (size_t i = pin_dirs.len; i--;)
		PC_TRY(pc_link_pins_detach(pin_dirs.items[i]));
	return 0;
}

static bool is_closed(const struct pc_session_cgroup *cg)
{
	struct pc_session settings;

	return !pc_map_find_session(cg->instance, cg->session, &settings) && settings.closed;
}

static bool is_detached(const struct pc_session_cgroup *cg)
{
	__strings pc_strings pin_dirs = { 0 };

	pc_link_pins_list_all(cg->pin_dir, &pin_dirs);
	pc_vec_each(each, &pin_dirs)
		if (!pc_link_pins_is_detached(*each))
			return false;
	return true;
}

int pc_session_cgroup_amend(const struct pc_session_cgroup *cg)
{
	__free char *marker = pc_format("%s/amended", cg->pin_dir);

	return symlink("yes", marker) && errno != EEXIST ?
		       pc_fail_errno("cannot create %s", marker) :
		       0;
}

static bool is_amended(const struct pc_session_cgroup *cg)
{
	__free char *marker = pc_format("%s/amended", cg->pin_dir);

	return !faccessat(AT_FDCWD, marker, F_OK, AT_SYMLINK_NOFOLLOW);
}

int pc_session_cgroup_destroy(struct pc_session_cgroup *cg)
{
	struct pc_counters counters = { 0 };
	bool quiet = false;

	if (cg->fd >= 0 && cg->is_borrowed) {
		if (!is_closed(cg) || !pc_session_cgroup_connections(cg))
			PC_TRY(pc_session_cgroup_release(cg));
	} else if (cg->fd >= 0) {
		PC_TRY(pc_session_cgroup_kill(cg));
		PC_TRY(pc_session_cgroup_close(cg));
		PC_TRY(pc_cgroup_remove(cg->path));
		pc_close_at(&cg->fd);
		quiet = pc_session_cgroup_counters(cg, &counters) == -ENOENT ||
			!counters.connections;
	}
	/*
	 * An orphaned TCP socket keeps sending after its process and its cgroup are gone. With none
	 * left the links can go now; otherwise only once the kernel has detached them itself.
	 */
	if (!is_pinned(cg) || (!quiet && !is_detached(cg)))
		return 0;
	PC_TRY(pc_purge_session(cg->instance, cg->session, cg->is_own && !is_amended(cg)));
	return pc_dir_remove(AT_FDCWD, cg->pin_dir);
}
