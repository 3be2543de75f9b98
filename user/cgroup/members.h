/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A member is a container's cgroup that belongs to the session which started it, wherever the
 * engine has put it. Its sockets are judged as the session's own, by the same policy and the same
 * taint.
 */
#pragma once

#include "cgroup/session_cgroup.h"

enum pc_membership {
	PC_MEMBER_OWN,
	PC_MEMBER_AMBIGUOUS, /* one of several sessions has started it, and it joins them all */
	PC_MEMBER_AMBIGUOUS_STEP, /* the same for a step of a build, which can mount no volume */
};

/* @cg is the session's. Returns 1 if it is new. Call with PC_LOCK_CHANGE. */
int pc_member_join(const struct pc_session_cgroup *cg, const char *cgroup_path,
		   enum pc_membership membership, uint64_t *member);

/*
 * For a session that ends: leaves its ambiguous steps to the other sessions that have them. Its own
 * build ends with its client, so a step that goes on was not its own.
 */
int pc_members_hand_over(const struct pc_session_cgroup *cg);

/* What the container brings, for as long as its cgroup is there; with a @member of 0, for good. */
int pc_member_add(const struct pc_session_cgroup *cg, uint64_t member, enum pc_member_role role,
		  const struct pc_addr *addr, uint64_t number);
int pc_member_add_name(const struct pc_session_cgroup *cg, uint64_t member, const char *name);

/* Takes the resolvers of all members away. */
int pc_members_drop_resolvers(const struct pc_session_cgroup *cg);

/* Clears away those whose cgroups are gone. Call with PC_LOCK_CHANGE. */
int pc_members_sweep(const struct pc_instance *instance, uint64_t session);
