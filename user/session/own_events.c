// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/own_events.h"

#include <assert.h>

#include "base/clock.h"
#include "cgroup/control.h"
#include "events/vocabulary.h"
#include "store/sessions.h"

/* A bundle has no rows, so a session's start has to tell the time that its row has. */
static int64_t time_of(struct pc_store *store, uint64_t session, enum pc_event_type type)
{
	__session_row struct pc_session_row row = { 0 };

	if (type == PC_EVENT_SESSION_START && !pc_store_get_session(store, session, &row))
		return row.started;
	return pc_clock_now(CLOCK_REALTIME);
}

int pc_record_own_event(struct pc_store *store, uint64_t session, uint64_t seq,
			enum pc_event_type type, json_t *fields)
{
	json_auto_t *owned = fields;
	struct pc_event_row event = {
		.session = session,
		.seq = seq,
		.time = time_of(store, session, type),
		.type = pc_event_types[type].name,
		.verdict =
			pc_verdicts[type == PC_EVENT_ESCAPE ? PC_VERDICT_DENY : PC_VERDICT_ALLOW],
		.alert = type == PC_EVENT_LOST || type == PC_EVENT_ESCAPE ||
			 pc_json_is(fields, "action", "cover"),
	};

	assert(pc_event_type_declares(type, fields));
	return pc_store_add_json_event(store, &event, owned);
}

int pc_record_next_event(const struct pc_instance *instance, struct pc_store *store,
			 uint64_t session, enum pc_event_type type, json_t *fields)
{
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *owned = fields;
	struct pc_event_totals totals;
	uint64_t seq = 0;

	PC_TRY(pc_store_get_session(store, session, &row));
	if (row.ended) {
		PC_TRY(pc_store_get_totals(store, session, &totals));
		seq = totals.last_seq + 1;
	} else {
		PC_TRY(pc_control_next_seq(instance, session, &seq));
	}
	return pc_record_own_event(store, session, seq, type, json_incref(owned));
}

int pc_record_event_now(const struct pc_instance *instance, struct pc_store *store,
			uint64_t session, enum pc_event_type type, json_t *fields)
{
	json_auto_t *owned = fields;

	PC_TRY(pc_store_begin(store, true));
	return pc_store_end(store,
			    pc_record_next_event(instance, store, session, type, pc_take(owned)));
}
