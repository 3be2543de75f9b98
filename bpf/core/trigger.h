/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A policy's `respond`. The kernel counts alerts itself and cuts the session off on the spot, so
 * that neither the store nor a backlog delays it. Its `control` event asks user space for the rest.
 */
#pragma once

#include "core/session.h"

static __always_inline void pc_session_cut(struct pc_session *session)
{
	session->taint = PC_TAINT_CUT;
	session->audit = false;
}

static __always_inline void pc_trigger_fire(const struct pc_id_key *key, struct pc_trigger *trigger)
{
	struct pc_session *session = pc_session_of(key->session);
	struct pc_counters *counters = session ? pc_counters_of(session) : NULL;
	struct pc_event *event;

	if (!counters || !trigger->after || __sync_lock_test_and_set(&trigger->fired, true))
		return;
	if (!session->audit && trigger->action != PC_INTERVENE_FREEZE)
		pc_session_cut(session);
	event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event) {
		trigger->fired = false; /* the next alert tries again */
		return;
	}
	*event = (struct pc_event){ .type = PC_EVENT_CONTROL };
	event->session = session->id;
	event->generation = session->generation;
	event->flags = session->audit ? PC_EVENT_AUDIT : 0;
	event->control = (struct pc_event_control){ key->id, trigger->action, trigger->after };
	event->time = bpf_ktime_get_tai_ns();
	event->seq = __sync_fetch_and_add(&counters->seq, 1) + 1;
	bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void pc_trigger_count(__u64 session, enum pc_trigger_kind kind)
{
	struct pc_id_key key = { session, kind };
	struct pc_trigger *trigger = bpf_map_lookup_elem(&triggers, &key);

	if (trigger && __sync_add_and_fetch(&trigger->count, 1) >= trigger->after)
		pc_trigger_fire(&key, trigger);
}
