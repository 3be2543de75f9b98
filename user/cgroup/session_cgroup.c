// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/session_cgroup.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "loader/purge.h"
#include "sys/cgroup.h"

int pc_enclosure_check_level(const char *cgroup_path)
{
	int level = 0;

	for (; *cgroup_path; cgroup_path++)
		level += *cgroup_path == '/';
	if (level > PC_SESSION_LEVEL_MAX)
		return pc_fail(ELOOP, "this cgroup is nested too deeply; start from a higher one");
	return 0;
}

static int random_number(uint64_t *number)
{
	if (getrandom(number, sizeof(*number), 0) != sizeof(*number))
		return pc_fail_errno("cannot get random bytes");
	return 0;
}

static struct pc_enclosure *new_handle(struct pc_instance *instance, uint64_t id)
{
	struct pc_enclosure *enclosure = pc_alloc(sizeof(*enclosure));

	enclosure->instance = instance;
	enclosure->id = id;
	enclosure->pin_dir = pc_instance_anchor(instance, id);
	enclosure->cgroup = -1;
	return enclosure;
}

static int take_id(const struct pc_instance *instance, uint64_t *id)
{
	PC_TRY(random_number(id));
	return pc_instance_lock(instance, *id, false) ? 0 :
							pc_fail_errno("cannot lock the session");
}

static int make_cgroup(struct pc_enclosure *e)
{
	if (mkdir(e->cgroup_path, 0755) ||
	    (e->cgroup = open(e->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return pc_fail(
			errno,
			"cannot create the cgroup %s: %m; its parent must be writable, and below its limits on depth and descendants",
			e->cgroup_path);
	return 0;
}

/* The pins name the cgroup before it exists, so a sweep finds it whenever we die. */
static int take_place(struct pc_enclosure *e, uint64_t borrowed)
{
	int lane;

	pc_nest_survey(e->instance, e->cgroup_path, &e->nest);
	if (e->nest.here)
		return pc_fail(EEXIST, "%s already belongs to session " PC_ID_FORMAT,
			       e->cgroup_path, e->nest.here);
	lane = pc_nest_pick_lane(&e->nest, 0);
	PC_TRY(lane);
	PC_TRY(pc_anchor_create(e->pin_dir, e->cgroup_path, borrowed, lane));
	return borrowed ? 0 : make_cgroup(e);
}

static int anchor(struct pc_enclosure *e, uint64_t borrowed)
{
	int result;

	PC_TRY(pc_enclosure_check_level(e->cgroup_path));
	pc_instance_lock(e->instance, PC_LOCK_NEST, true);
	result = take_place(e, borrowed);
	if (result)
		pc_dir_remove(AT_FDCWD, e->pin_dir);
	pc_instance_unlock(e->instance, PC_LOCK_NEST);
	return result;
}

int pc_enclosure_create(struct pc_instance *instance, pid_t beside, struct pc_enclosure **enclosure)
{
	__enclosure struct pc_enclosure *e = NULL;
	__free char *parent = NULL;
	uint64_t id;

	PC_TRY(pc_cgroup_of(beside, &parent));
	PC_TRY(take_id(instance, &id));
	e = new_handle(instance, id);
	e->is_own = true;
	e->cgroup_path = pc_format("%s" PC_CGROUP_PREFIX PC_ID_FORMAT, parent, e->id);
	PC_TRY(anchor(e, 0));
	*enclosure = pc_take(e);
	return 0;
}

int pc_enclosure_borrow(struct pc_instance *instance, const char *cgroup_path, uint64_t *holder,
			struct pc_enclosure **enclosure)
{
	__enclosure struct pc_enclosure *e = NULL;
	uint64_t id, cgroup;
	int result;

	PC_TRY(take_id(instance, &id));
	e = new_handle(instance, id);
	e->is_borrowed = true;
	e->cgroup_path = pc_strdup(cgroup_path);
	e->cgroup = open(cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (e->cgroup < 0)
		return pc_fail_errno("cannot open the cgroup %s", cgroup_path);
	PC_TRY(pc_cgroup_id(e->cgroup, &cgroup));
	result = anchor(e, cgroup);
	*holder = e->nest.here;
	PC_TRY(result);
	*enclosure = pc_take(e);
	return 0;
}

struct pc_enclosure *pc_enclosure_find(struct pc_instance *instance, uint64_t id,
				       const char *cgroup_path)
{
	struct pc_enclosure *e = new_handle(instance, id);

	e->is_borrowed = pc_anchor_borrowed(e->pin_dir);
	e->cgroup_path = pc_anchor_cgroup_path(e->pin_dir);
	if (e->cgroup_path) {
		e->cgroup = pc_anchor_open_cgroup(e->pin_dir);
	} else if (cgroup_path) {
		e->cgroup_path = pc_strdup(cgroup_path);
		e->cgroup = open(cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	return e;
}

void pc_enclosure_free(struct pc_enclosure *enclosure)
{
	if (!enclosure)
		return;
	pc_instance_unlock(enclosure->instance, enclosure->id);
	pc_close_at(&enclosure->cgroup);
	pc_nest_clear(&enclosure->nest);
	free(enclosure->cgroup_path);
	free(enclosure->pin_dir);
	free(enclosure);
}

int pc_enclosure_attach(struct pc_enclosure *e, struct pc_session *settings)
{
	struct pc_tally tally = { .seq = 1 }; /* the first event is session_start */
	uint64_t cgroup, secret;

	PC_TRY(pc_cgroup_id(e->cgroup, &cgroup));
	PC_TRY(random_number(&secret));
	settings->id = e->id;
	settings->cgroup = tally.cgroup = cgroup;
	settings->secret = secret;
	PC_TRY(pc_map_put(e->instance, "tallies", &e->id, &tally));
	PC_TRY(pc_map_put(e->instance, "sessions", &cgroup, settings));
	return pc_anchor_attach(e->instance, e->pin_dir, e->cgroup, cgroup);
}

static bool is_pinned(const struct pc_enclosure *e)
{
	return e->instance->pins >= 0 && !access(e->pin_dir, F_OK);
}

int pc_enclosure_tally(const struct pc_enclosure *e, struct pc_tally *tally)
{
	if (!is_pinned(e))
		return pc_fail(ENOENT, "the session's pins are gone");
	return pc_map_get(e->instance, "tallies", &e->id, tally);
}

int64_t pc_enclosure_connections(const struct pc_enclosure *e)
{
	struct pc_tally tally;

	return pc_enclosure_tally(e, &tally) ? 0 : tally.connections;
}

int pc_enclosure_close(struct pc_enclosure *e)
{
	struct pc_session settings;
	int result = is_pinned(e) ? pc_map_find_session(e->instance, e->id, &settings) : -ENOENT;

	if (result)
		return result == -ENOENT ? 0 : result;
	settings.closed = true;
	return pc_map_put(e->instance, "sessions", &settings.cgroup, &settings);
}

int pc_enclosure_kill(const struct pc_enclosure *e)
{
	__strings pc_strings members = { 0 };

	if (e->cgroup >= 0 && !e->is_borrowed)
		PC_TRY(pc_cgroup_kill(e->cgroup));
	pc_anchor_list_members(e->pin_dir, &members);
	pc_vec_each(member, &members) {
		__close int cgroup = pc_anchor_open_cgroup(*member);

		if (cgroup >= 0)
			PC_TRY(pc_cgroup_kill(cgroup));
	}
	return 0;
}

int pc_enclosure_release(const struct pc_enclosure *e)
{
	__strings pc_strings anchors = { 0 };

	pc_anchor_list_all(e->pin_dir, &anchors);
	for (size_t i = anchors.len; i--;)
		PC_TRY(pc_anchor_detach(anchors.items[i]));
	return 0;
}

static bool is_closed(const struct pc_enclosure *e)
{
	struct pc_session settings;

	return !pc_map_find_session(e->instance, e->id, &settings) && settings.closed;
}

static bool is_detached(const struct pc_enclosure *e)
{
	__strings pc_strings anchors = { 0 };

	pc_anchor_list_all(e->pin_dir, &anchors);
	pc_vec_each(each, &anchors)
		if (!pc_anchor_is_detached(*each))
			return false;
	return true;
}

int pc_enclosure_amend(const struct pc_enclosure *e)
{
	__free char *marker = pc_format("%s/amended", e->pin_dir);

	return symlink("yes", marker) && errno != EEXIST ?
		       pc_fail_errno("cannot create %s", marker) :
		       0;
}

static bool is_amended(const struct pc_enclosure *e)
{
	__free char *marker = pc_format("%s/amended", e->pin_dir);

	return !faccessat(AT_FDCWD, marker, F_OK, AT_SYMLINK_NOFOLLOW);
}

int pc_enclosure_destroy(struct pc_enclosure *e)
{
	struct pc_tally tally = { 0 };
	bool quiet = false;

	if (e->cgroup >= 0 && e->is_borrowed) {
		if (!is_closed(e) || !pc_enclosure_connections(e))
			PC_TRY(pc_enclosure_release(e));
	} else if (e->cgroup >= 0) {
		PC_TRY(pc_enclosure_kill(e));
		PC_TRY(pc_enclosure_close(e));
		PC_TRY(pc_cgroup_remove(e->cgroup_path));
		pc_close_at(&e->cgroup);
		quiet = pc_enclosure_tally(e, &tally) == -ENOENT || !tally.connections;
	}
	/*
	 * An orphaned TCP socket keeps sending after its process and its cgroup are gone. With none
	 * left the links can go now; otherwise only once the kernel has detached them itself.
	 */
	if (!is_pinned(e) || (!quiet && !is_detached(e)))
		return 0;
	PC_TRY(pc_purge_session(e->instance, e->id, e->is_own && !is_amended(e)));
	return pc_dir_remove(AT_FDCWD, e->pin_dir);
}
