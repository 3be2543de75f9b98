// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/members.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "loader/purge.h"
#include "sys/cgroup.h"

#define AMBIGUOUS "ambiguous"

/* Returns whether it needs links of its own, as it does unless it lies within the session. */
static int claim_nest_slot(const struct pc_session_cgroup *cg, const char *pin_dir,
			   const char *cgroup_path, uint64_t id)
{
	__free char *members = pc_format("%s/members", cg->pin_dir);
	__nest struct pc_nest nest = { 0 };
	int nest_slot = pc_link_pins_nest_slot(cg->pin_dir);

	pc_nest_find(cg->instance, cgroup_path, &nest);
	if (!pc_nest_is_in(&nest, cg->session))
		nest_slot = pc_nest_pick_slot(&nest, nest_slot);
	PC_TRY(nest_slot);
	if (mkdir(members, 0700) && errno != EEXIST)
		return pc_fail_errno("cannot create %s", members);
	PC_TRY(pc_link_pins_create(pin_dir, cgroup_path, id, nest_slot));
	return !pc_nest_is_in(&nest, cg->session);
}

/* Tracing programs find one session at a cgroup: the first that it joins. */
static int attach_member(const struct pc_session_cgroup *cg, const char *pin_dir, int cgroup,
			 uint64_t id, enum pc_membership membership)
{
	__free char *marker = pc_format("%s/" AMBIGUOUS, pin_dir);
	struct pc_session session, other;

	PC_TRY(pc_map_find_session(cg->instance, cg->session, &session));
	if (membership == PC_MEMBER_AMBIGUOUS_STEP)
		PC_TRY(pc_file_put_link(marker, "yes"));
	if (session.file_backend && membership != PC_MEMBER_AMBIGUOUS_STEP &&
	    !pc_map_get(cg->instance, "sessions", &id, &other))
		return pc_fail(
			EBUSY,
			"it has volumes or secrets, which cannot be traced in a container that session " PC_ID_FORMAT
			" has",
			(uint64_t)other.id);
	PC_TRY(pc_map_add(cg->instance, "sessions", &id,
			  &(struct pc_session){ session.id, session.cgroup }));
	return pc_link_pins_attach(cg->instance, pin_dir, cgroup, session.cgroup);
}

static int forget(const struct pc_instance *instance, uint64_t session, const char *pin_dir)
{
	uint64_t id = pc_link_pins_borrowed(pin_dir);
	struct pc_session entry;

	if (!pc_map_get(instance, "sessions", &id, &entry) && entry.id == session &&
	    entry.cgroup != id)
		PC_TRY(pc_map_put(instance, "sessions", &id, NULL));
	return pc_dir_remove(AT_FDCWD, pin_dir);
}

int pc_member_join(const struct pc_session_cgroup *cg, const char *cgroup_path,
		   enum pc_membership membership, uint64_t *member)
{
	__close int cgroup = open(cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	__free char *pin_dir = NULL;
	int result;

	PC_TRY(pc_session_cgroup_check_level(cgroup_path));
	PC_TRY(pc_cgroup_id(cgroup, member));
	pin_dir = pc_format("%s/members/%" PRIu64, cg->pin_dir, *member);
	if (!access(pin_dir, F_OK))
		return 0;
	pc_instance_lock(cg->instance, PC_LOCK_NEST, true);
	result = claim_nest_slot(cg, pin_dir, cgroup_path, *member);
	pc_instance_unlock(cg->instance, PC_LOCK_NEST);
	if (result > 0)
		result = attach_member(cg, pin_dir, cgroup, *member, membership);
	if (result)
		forget(cg->instance, cg->session, pin_dir);
	return result ?: 1;
}

static bool is_ambiguous(const struct pc_instance *instance, uint64_t session, uint64_t member)
{
	__free char *own = pc_instance_session_dir(instance, session);
	__free char *marker = pc_format("%s/members/%" PRIu64 "/" AMBIGUOUS, own, member);

	return !faccessat(AT_FDCWD, marker, F_OK, AT_SYMLINK_NOFOLLOW);
}

/* The heir comes first, so that the tracing programs always find a session at the cgroup. */
static int hand_over(const struct pc_session_cgroup *cg, const char *pin_dir)
{
	__free char *path = pc_link_pins_cgroup_path(pin_dir);
	uint64_t id = pc_link_pins_borrowed(pin_dir);
	__nest struct pc_nest nest = { 0 };
	struct pc_session heir, entry;

	if (path && is_ambiguous(cg->instance, cg->session, id))
		pc_nest_find(cg->instance, path, &nest);
	pc_vec_each(other, &nest.outer) {
		if (*other == cg->session || !is_ambiguous(cg->instance, *other, id) ||
		    pc_map_find_session(cg->instance, *other, &heir) || heir.closed || heir.audit)
			continue;
		if (!pc_map_get(cg->instance, "sessions", &id, &entry) && entry.id == cg->session)
			PC_TRY(pc_map_put(cg->instance, "sessions", &id,
					  &(struct pc_session){ heir.id, heir.cgroup }));
		return pc_link_pins_detach(pin_dir) ?: pc_dir_remove(AT_FDCWD, pin_dir);
	}
	return 0;
}

/* Under the lock, or two that end at once would each leave it to the other. */
int pc_members_hand_over(const struct pc_session_cgroup *cg)
{
	__strings pc_strings pin_dirs = { 0 };
	int result = 0;

	pc_link_pins_list_members(cg->pin_dir, &pin_dirs);
	if (!pin_dirs.len)
		return 0;
	pc_instance_lock(cg->instance, PC_LOCK_NEST, true);
	pc_vec_each(pin_dir, &pin_dirs)
		result = result ?: hand_over(cg, *pin_dir);
	pc_instance_unlock(cg->instance, PC_LOCK_NEST);
	return result;
}

int pc_member_add(const struct pc_session_cgroup *cg, uint64_t member, enum pc_member_role role,
		  const struct pc_addr *addr, uint64_t number)
{
	struct pc_member_key key = { cg->session, .number = number, .role = role };

	if (addr)
		key.addr = *addr;
	return pc_map_add(cg->instance, "members", &key, &member);
}

int pc_member_add_name(const struct pc_session_cgroup *cg, uint64_t member, const char *name)
{
	struct pc_name_key key = { cg->session, { .len = strnlen(name, PC_NAME_MAX) } };

	memcpy(key.name.text, name, key.name.len);
	return pc_map_put(cg->instance, "member_names", &key, &member);
}

static int drop_resolver(const void *key, size_t key_size, const void *value, void *context)
{
	const struct pc_member_key *found = key;
	const struct pc_session_cgroup *cg = context;

	if (found->session != cg->session || found->role != PC_MEMBER_RESOLVER)
		return 0;
	return pc_map_put(cg->instance, "members", key, NULL);
}

int pc_members_drop_resolvers(const struct pc_session_cgroup *cg)
{
	return pc_map_each(cg->instance, "members", drop_resolver, (void *)cg);
}

/* Its address may be another container's at once, but its links stay while a socket can send. */
int pc_members_sweep(const struct pc_instance *instance, uint64_t session)
{
	__free char *own = pc_instance_session_dir(instance, session);
	__strings pc_strings pin_dirs = { 0 };

	pc_link_pins_list_members(own, &pin_dirs);
	pc_vec_each(pin_dir, &pin_dirs) {
		__close int cgroup = pc_link_pins_open_cgroup(*pin_dir);
		uint64_t id = pc_link_pins_borrowed(*pin_dir);

		if (cgroup >= 0)
			continue;
		if (id)
			PC_TRY(pc_purge_member(instance, id));
		if (pc_link_pins_is_detached(*pin_dir))
			PC_TRY(forget(instance, session, *pin_dir));
	}
	return 0;
}
