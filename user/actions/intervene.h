/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Stopping sessions, at a person's word or a policy's, and the `control` events that record it. */
#pragma once

#include "loader/instance.h"
#include "policy/files.h"
#include "store/events.h"
#include "store/sessions.h"

/*
 * The part that must not wait for the store. A kill only cuts off and freezes here, so that its
 * event is stored before the session's end.
 */
int pc_intervene_begin(struct pc_instance *instance, const struct pc_session_row *session,
		       enum pc_intervention what);
int pc_intervene_end(struct pc_instance *instance, uint64_t session, enum pc_intervention what);

/* The fields of a `control` event that this process causes; with no @action, of another event. */
json_t *pc_control_fields(const char *action, const char *reason);

/* Stores one, for a live session or an ended one. Call in a transaction. Takes @fields over. */
int pc_intervene_record(struct pc_instance *instance, struct pc_store *store, uint64_t session,
			json_t *fields);

/* Does what the policy's `respond` asks, now that the alert @event has been stored. */
int pc_intervene_by_policy(struct pc_instance *instance, struct pc_store *store,
			   const json_t *respond, const struct pc_event_row *event);

/* Stores an event that user space made. Takes @fields over. */
int pc_record_own_event(struct pc_store *store, uint64_t session, uint64_t seq,
			enum pc_event_type type, json_t *fields);

/* The same under the session's next number. Call in a transaction. */
int pc_record_next_event(const struct pc_instance *instance, struct pc_store *store,
			 uint64_t session, enum pc_event_type type, json_t *fields);
