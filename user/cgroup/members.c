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

/* Returns whether it needs links of its own, as it does unless it lies within the session. */
static int take_place(const struct pc_enclosure *e, const char *anchor, const char *cgroup_path,
		      uint64_t id)
{
	__free char *members = pc_format("%s/members", e->pin_dir);
	__nest struct pc_nest nest = { 0 };
	int lane = pc_anchor_lane(e->pin_dir);

	pc_nest_survey(e->instance, cgroup_path, &nest);
	if (!pc_nest_is_in(&nest, e->id))
		lane = pc_nest_pick_lane(&nest, lane);
	PC_TRY(lane);
	if (mkdir(members, 0700) && errno != EEXIST)
		return pc_fail_errno("cannot create %s", members);
	PC_TRY(pc_anchor_create(anchor, cgroup_path, id, lane));
	return !pc_nest_is_in(&nest, e->id);
}

/* Tracing programs find one session at a cgroup: the first that it joins. */
static int link_up(const struct pc_enclosure *e, const char *anchor, int cgroup, uint64_t id)
{
	struct pc_session session, other;

	PC_TRY(pc_map_find_session(e->instance, e->id, &session));
	if (session.file_backend && !pc_map_get(e->instance, "sessions", &id, &other))
		return pc_fail(
			EBUSY,
			"it has volumes or secrets, which cannot be traced in a container that session " PC_ID_FORMAT
			" has",
			(uint64_t)other.id);
	PC_TRY(pc_map_add(e->instance, "sessions", &id,
			  &(struct pc_session){ session.id, session.cgroup }));
	return pc_anchor_attach(e->instance, anchor, cgroup, session.cgroup);
}

static int forget(const struct pc_instance *instance, uint64_t session, const char *anchor)
{
	uint64_t id = pc_anchor_borrowed(anchor);
	struct pc_session entry;

	if (!pc_map_get(instance, "sessions", &id, &entry) && entry.id == session &&
	    entry.cgroup != id)
		PC_TRY(pc_map_put(instance, "sessions", &id, NULL));
	return pc_dir_remove(AT_FDCWD, anchor);
}

int pc_member_join(const struct pc_enclosure *e, const char *cgroup_path, uint64_t *member)
{
	__close int cgroup = open(cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	__free char *anchor = NULL;
	int result;

	PC_TRY(pc_enclosure_check_level(cgroup_path));
	PC_TRY(pc_cgroup_id(cgroup, member));
	anchor = pc_format("%s/members/%" PRIu64, e->pin_dir, *member);
	if (!access(anchor, F_OK))
		return 0;
	pc_instance_lock(e->instance, PC_LOCK_NEST, true);
	result = take_place(e, anchor, cgroup_path, *member);
	pc_instance_unlock(e->instance, PC_LOCK_NEST);
	if (result > 0)
		result = link_up(e, anchor, cgroup, *member);
	if (result)
		forget(e->instance, e->id, anchor);
	return result ?: 1;
}

int pc_member_add(const struct pc_enclosure *e, uint64_t member, enum pc_member_role role,
		  const struct pc_addr *addr, uint64_t number)
{
	struct pc_member_key key = { e->id, .number = number, .role = role };

	if (addr)
		key.addr = *addr;
	return pc_map_add(e->instance, "members", &key, &member);
}

int pc_member_add_name(const struct pc_enclosure *e, uint64_t member, const char *name)
{
	struct pc_name_key key = { e->id, { .len = strnlen(name, PC_NAME_MAX) } };

	memcpy(key.name.text, name, key.name.len);
	return pc_map_put(e->instance, "member_names", &key, &member);
}

static int drop_resolver(const void *key, size_t key_size, const void *value, void *enclosure)
{
	const struct pc_member_key *found = key;
	const struct pc_enclosure *e = enclosure;

	if (found->session != e->id || found->role != PC_MEMBER_RESOLVER)
		return 0;
	return pc_map_put(e->instance, "members", key, NULL);
}

int pc_members_drop_resolvers(const struct pc_enclosure *e)
{
	return pc_map_each(e->instance, "members", drop_resolver, (void *)e);
}

/* Its address may be another container's at once, but its links stay while a socket can send. */
int pc_members_sweep(const struct pc_instance *instance, uint64_t session)
{
	__free char *own = pc_instance_anchor(instance, session);
	__strings pc_strings anchors = { 0 };

	pc_anchor_list_members(own, &anchors);
	pc_vec_each(anchor, &anchors) {
		__close int cgroup = pc_anchor_open_cgroup(*anchor);
		uint64_t id = pc_anchor_borrowed(*anchor);

		if (cgroup >= 0)
			continue;
		if (id)
			PC_TRY(pc_purge_member(instance, id));
		if (pc_anchor_is_detached(*anchor))
			PC_TRY(forget(instance, session, *anchor));
	}
	return 0;
}
