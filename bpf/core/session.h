/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Finding the session that a program runs for, and room to work in. */
#pragma once

#include "core/maps.h"

/* For cgroup programs. NULL, when the session is closed or its state is missing, means deny. */
static __always_inline struct pc_session *pc_session_attached(void)
{
	struct pc_session *session =
		bpf_map_lookup_elem(&sessions, bpf_get_local_storage(&attachments, 0));

	return session && !session->closed ? session : NULL;
}

/* The session that the cgroup with this id is the top of, or a member of. */
static __always_inline struct pc_session *pc_session_at(__u64 cgroup)
{
	struct pc_session *session = bpf_map_lookup_elem(&sessions, &cgroup);

	if (!session || session->cgroup == cgroup)
		return session;
	cgroup = session->cgroup;
	return bpf_map_lookup_elem(&sessions, &cgroup);
}

/* These take the address of a task_struct, and of a struct cgroup. */
bool pc_session_is_owned_by(const struct pc_session *session, __u64 task);
bool pc_session_holds(const struct pc_session *session, __u64 cgroup);

/* A job takes in service containers that are running already. */
static __always_inline bool pc_session_has_older_sockets(const struct pc_session *session)
{
	return session->kind == PC_SESSION_ATTACHED || session->kind == PC_SESSION_JOB;
}

static __always_inline bool pc_session_exempts_current(const struct pc_session *session)
{
	return session->kind == PC_SESSION_JOB &&
	       pc_session_is_owned_by(session, bpf_get_current_task());
}

/*
 * For tracing programs, which see the whole machine and do nothing else for a task in no session.
 * The search starts at the root, so no depth of nested cgroups hides a task. In the body, `cgroup_`
 * is the id of the session's cgroup, or of the member that the task is in.
 */
#define pc_each_current_session(session)                                          \
	for (__u64 level_ = 1, cgroup_;                                           \
	     level_ <= PC_SESSION_LEVEL_MAX &&                                    \
	     (cgroup_ = bpf_get_current_ancestor_cgroup_id((int)level_));         \
	     level_++)                                                            \
		if (((session) = pc_session_at(cgroup_)) && !(session)->closed && \
		    !pc_session_exempts_current(session))

/* The cgroup of the current task's session that traces files, or 0. A nest has one at most. */
__u64 pc_session_tracing_files(void);

static __always_inline bool pc_member_has(const struct pc_session *session, __u64 role,
					  const struct pc_addr *addr, __u64 number)
{
	struct pc_member_key key = { session->id, .number = number, .role = role };

	if (addr)
		key.addr = *addr;
	return bpf_map_lookup_elem(&members, &key);
}

/* In a network namespace of its own making, a session could play the resolver, or any caller. */
bool pc_session_has_netns(const struct pc_session *session, __u64 netns);

static __always_inline struct pc_counters *pc_counters_of(const struct pc_session *session)
{
	__u64 id = session->id;

	return bpf_map_lookup_elem(&tallies, &id);
}

/* NULL once the session has been cleared away. */
static __always_inline struct pc_session *pc_session_of(__u64 id)
{
	struct pc_counters *counters = bpf_map_lookup_elem(&tallies, &id);

	return counters ? bpf_map_lookup_elem(&sessions, &counters->cgroup) : NULL;
}

static __always_inline bool pc_is_tainted(const struct pc_session *session)
{
	return session->taint >= PC_TAINT_NARROW;
}

/* Has the session's next event preceded by a `lost` one. */
static __always_inline void pc_session_count_loss(const struct pc_session *session)
{
	struct pc_counters *counters = pc_counters_of(session);

	if (!counters)
		return;
	__sync_fetch_and_add(&counters->seq, 1);
	__sync_fetch_and_add(&counters->unreported, 1);
}

/* Returns 1 + the index of a workspace that is now the caller's, or 0 after counting a loss. */
__u32 pc_work_reserve(const struct pc_session *session);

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
static __always_inline int pc_verdict(bool proceed)
{
	return (int)pc_index(proceed, 2);
}
