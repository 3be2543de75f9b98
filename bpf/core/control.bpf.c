// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The programs through which user space changes a live session without undoing what others do. */
#include "core/trigger.h"

/* Returns 1 if the session is over. */
SEC("syscall")
int control(struct pc_control *request)
{
	struct pc_session *session = pc_session_of(request->session);
	struct pc_counters *counters = session ? pc_counters_of(session) : NULL;

	if (!counters)
		return 1;
	if (request->cut)
		pc_session_cut(session);
	else
		request->seq = __sync_fetch_and_add(&counters->seq, 1) + 1;
	return 0;
}

/* For an alert that only user space can see. */
SEC("syscall")
int fire_trigger(struct pc_id_key *request)
{
	struct pc_id_key key = *request;
	struct pc_trigger *trigger = bpf_map_lookup_elem(&triggers, &key);

	if (trigger)
		pc_trigger_fire(&key, trigger);
	return 0;
}

#define TRIES 8

/*
 * Gives the session the policy in @next. Returns 1 if it is over. A record type that both policies
 * have is in the same place in both lists, so it is never missing.
 */
SEC("syscall")
int swap_policy(struct pc_session *next)
{
	struct pc_session wanted = *next;
	struct pc_session *session = pc_session_of(wanted.id);

	for (int i = 0; session && i < TRIES; i++) {
		struct pc_session before = { .switches = session->switches };

		if (before.closed)
			break;
		session->group = wanted.group; /* it can only have been unused so far */
		wanted.audit &= session->taint != PC_TAINT_CUT;
		if (__sync_val_compare_and_swap(&session->switches, before.switches,
						wanted.switches) != before.switches)
			continue;
		__builtin_memcpy(session->record_types, wanted.record_types,
				 sizeof(wanted.record_types));
		session->grace_ns = wanted.grace_ns;
		if (session->taint == PC_TAINT_CUT) /* just now */
			session->audit = false;
		return 0;
	}
	return 1;
}
