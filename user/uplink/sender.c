// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "uplink/sender.h"

#include "base/clock.h"
#include "store/retention.h"

/*
 * A power cut can undo the store's last commits, whose ids then go to other events. So the sender
 * then goes back by more events than can have been undone.
 */
#define REWIND (1 << 20)

#define SEND \
	"SELECT node_send($1, $2::jsonb, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)"

/* What a lost store had not sent is lost to the fleet too, and so is what a damaged one lacks. */
static int tell_of_new_store(struct pc_sender *s, const json_t *old_cursor)
{
	json_auto_t *gaps = json_array();
	__free char *what =
		pc_format("has begun a new store; its old one may have had events after %.19sZ",
			  pc_time_format(pc_json_number(old_cursor, "time")).text);

	PC_TRY(pc_store_gaps(s->link->host.store, gaps));
	for (size_t i = 0; i < json_array_size(gaps); i++) {
		__free char *gap = pc_format("says that %s",
					     pc_json_string(json_array_get(gaps, i), "reason"));

		PC_TRY(pc_uplink_note_gap(s->link, gap));
	}
	return pc_json_number(old_cursor, "position") ? pc_uplink_note_gap(s->link, what) : 0;
}

/*
 * Where the cursor does not fit the store, events are sent again, and the database leaves out those
 * it has.
 */
int pc_sender_resume(struct pc_sender *s)
{
	const json_t *cursor = json_object_get(s->link->greeting, "cursor");
	struct pc_store *store = s->link->host.store;
	int64_t position = pc_json_number(cursor, "position"), found = 0, end = 0;

	s->batch.store = store;
	json_object_clear(s->batch.objects);
	s->store_generation = pc_store_generation(store);
	s->position = s->time = 0;
	if (!position || (uint64_t)pc_json_number(cursor, "store") != pc_store_identity(store))
		return tell_of_new_store(s, cursor);
	PC_TRY(pc_store_get_cursor(store, &end));
	PC_TRY(pc_store_find_event(store, pc_json_number(cursor, "session"),
				   pc_json_number(cursor, "seq"), position - 1, &found));
	s->time = pc_json_number(cursor, "time");
	end = end < position ? end : position;
	s->position = found == position ? position : end > REWIND ? end - REWIND : 0;
	return 0;
}

void pc_sender_count_backlog(struct pc_sender *s)
{
	int64_t end = 0;

	if (!pc_store_get_cursor(s->link->host.store, &end))
		s->link->behind = end > s->position ? end - s->position : 0;
}

static int look_for_gap(struct pc_sender *s)
{
	__free char *what = NULL;
	int64_t horizon = 0;

	PC_TRY(pc_store_horizon(s->link->host.store, &horizon));
	if (!s->time || horizon <= s->time)
		return 0;
	what = pc_format("had no room to keep some events from %.19sZ on until they could be sent",
			 pc_time_format(s->time).text);
	PC_TRY(pc_uplink_note_gap(s->link, what));
	s->time = horizon;
	return 0;
}

static int send_batch(struct pc_sender *s, json_t **outcome)
{
	const struct pc_event_row *last = &s->batch.last;
	struct pc_fleet_params params = { 0 };
	__rows PGresult *rows = NULL;
	__free char *metadata = NULL;
	int64_t behind = s->link->behind - (last->position - s->position);

	json_object_update_new(
		s->batch.metadata,
		json_pack("{s:I,s:{s:I,s:I,s:I,s:I,s:I}}", "behind",
			  (json_int_t)(behind > 0 ? behind : 0), "cursor", "store",
			  (json_int_t)pc_store_identity(s->batch.store), "position",
			  (json_int_t)last->position, "session", (json_int_t)last->session, "seq",
			  (json_int_t)last->seq, "time",
			  (json_int_t)(last->time > s->time ? last->time : s->time)));
	metadata = pc_fleet_json_text(s->batch.metadata);
	pc_fleet_add_text(&params, s->link->key);
	pc_fleet_add_text(&params, metadata);
	pc_batch_end(&s->batch, &params);
	PC_TRY(pc_fleet_query(s->link->fleet, &rows, SEND, &params));
	*outcome = pc_fleet_json(rows, 0, 0);
	s->position = last->position;
	s->time = last->time > s->time ? last->time : s->time;
	return 0;
}

int pc_sender_step(struct pc_sender *s, struct pc_late_writers *late)
{
	struct pc_store *store = s->link->host.store;
	struct pc_event_query query = { .order = PC_BY_ARRIVAL, .cursor = s->position };
	json_auto_t *outcome = NULL;
	int result;

	PC_TRY(pc_store_follow_replacement(store));
	if (s->store_generation != pc_store_generation(store))
		return pc_fail(ESTALE, "the store has been replaced");
	pc_sender_count_backlog(s);
	if (!s->link->behind)
		return false;
	query.history = pc_store_history(store);
	pc_batch_begin(&s->batch);
	result = pc_store_query_events(store, &query, pc_batch_add, &s->batch);
	PC_TRY(result == -EAGAIN ? 0 : result);
	PC_TRY(look_for_gap(s));
	PC_TRY(s->batch.count ? send_batch(s, &outcome) : 0);
	s->position = result ? s->position : query.cursor;
	pc_late_writers_note(late, pc_json_number(outcome, "before"), s->batch.count,
			     s->batch.has_unknown_reads);
	if (pc_json_number(outcome, "left_out") && !s->has_left_out)
		pc_say("warning: the fleet leaves events out, as their times are outside what it keeps, or another node has sent their sessions; 'portcullis fleet status' counts them");
	s->has_left_out |= pc_json_number(outcome, "left_out") > 0;
	pc_sender_count_backlog(s);
	return result == -EAGAIN;
}
