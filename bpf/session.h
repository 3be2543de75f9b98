/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Finding the session that a program runs for, and room to work in. */
#pragma once

#include "maps.h"

/* For cgroup programs. NULL, when the session is closed or its state is missing, means deny. */
static __always_inline struct pc_session *pc_session_attached(void)
{
	struct pc_session *session =
		bpf_map_lookup_elem(&sessions, bpf_get_local_storage(&attachments, 0));

	return session && !session->closed ? session : NULL;
}

/*
 * For tracing programs, which see the whole machine and return at once on NULL. The search starts
 * at the root, so no depth of nested cgroups hides a task.
 */
static __always_inline struct pc_session *pc_session_current(void)
{
	for (int level = 1; level <= PC_SESSION_LEVEL_MAX; level++) {
		__u64 cgroup = bpf_get_current_ancestor_cgroup_id(level);
		struct pc_session *session;

		if (!cgroup)
			break;
		session = bpf_map_lookup_elem(&sessions, &cgroup);
		if (session)
			return session->closed ? NULL : session;
	}
	return NULL;
}

static __always_inline struct pc_tally *pc_tally_of(const struct pc_session *session)
{
	__u64 id = session->id;

	return bpf_map_lookup_elem(&tallies, &id);
}

/* NULL once the session has been cleared away. */
static __always_inline struct pc_session *pc_session_of(__u64 id)
{
	struct pc_tally *tally = bpf_map_lookup_elem(&tallies, &id);

	return tally ? bpf_map_lookup_elem(&sessions, &tally->cgroup) : NULL;
}

static __always_inline bool pc_is_tainted(const struct pc_session *session)
{
	return session->taint >= PC_TAINT_NARROW;
}

/* Returns 1 + the index of a workspace that is now the caller's, or 0 after counting a loss. */
int pc_work_reserve(const struct pc_session *session);

static __always_inline struct pc_work *pc_work_claim(const struct pc_session *session)
{
	__u32 index = pc_work_reserve(session) - 1;

	return bpf_map_lookup_elem(&workspaces, &index);
}

/*
 * The same workspace, or NULL, for a global function that uses part of it as a map's key or value.
 * Before 6.2 the verifier allows that of a map value, but not of a pointer argument.
 */
static __always_inline struct pc_work *pc_work_for_maps(const struct pc_work *work)
{
	__u32 index = work ? work->index : ~0U;

	return bpf_map_lookup_elem(&workspaces, &index);
}

static __always_inline void pc_work_release(struct pc_work **work)
{
	if (*work)
		__sync_lock_test_and_set(&(*work)->busy, 0);
}

#define __work __attribute__((cleanup(pc_work_release)))

/* Shows the verifier that a cgroup program returns 0 or 1. */
static __always_inline int pc_verdict(int proceed)
{
	return (int)pc_index(proceed, 2);
}
