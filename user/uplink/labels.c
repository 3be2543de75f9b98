// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Times go to the database as the earliest that they can have been by its clock. A request then
 * counts as having begun sooner, which takes fewer labels away and has more of them count for a
 * read.
 */
#include "uplink/labels.h"

#include "base/clock.h"
#include "loader/maps.h"
#include "store/lineage.h"
#include "uplink/batch.h"
#include "uplink/writers.h"

#define CHANGES_KEPT 10000
#define SESSIONS_KEPT 4096
#define WHAT_THEY_COVERED "what they covered now has an earlier or an unknown writer"

static int call(struct pc_uplink_labels *l, const char *sql, const json_t *argument, json_t **reply)
{
	int64_t asked = pc_clock_now(CLOCK_TAI);

	PC_TRY(pc_fleet_call(l->link->fleet, reply, sql, "tj", l->link->key, argument));
	l->least_ahead = pc_json_number(*reply, "now") - pc_clock_now(CLOCK_TAI);
	l->most_ahead = pc_json_number(*reply, "now") - asked + 1000;
	return 0;
}

static void shift(json_t *object, const char *key, int64_t by)
{
	if (pc_json_has(object, key))
		json_object_set_new(
			object, key,
			json_integer((int64_t)((uint64_t)pc_json_number(object, key) + by)));
}

static int adopt_writers(struct pc_uplink_labels *l, json_t *writers)
{
	json_t *described;
	size_t i;

	json_array_foreach(writers, i, described) {
		struct pc_label label;

		PC_TRY(pc_uplink_adopt_writer(l->link, described, &label));
		json_array_set_new(writers, i,
				   json_pack("[I,I,I,I,I]", (json_int_t)label.writer,
					     (json_int_t)label.version, (json_int_t)label.group,
					     (json_int_t)label.flags,
					     (json_int_t)label.ignored_by));
	}
	return 0;
}

int pc_uplink_labels_read(struct pc_uplink_labels *l, json_t *reads, json_t **found)
{
	json_auto_t *reply = NULL;
	json_t *each;
	size_t i;

	json_array_foreach(reads, i, each)
		shift(each, "since", l->least_ahead);
	PC_TRY(call(l, "SELECT node_read_labels($1, $2::jsonb)", reads, &reply));
	PC_TRY(pc_fleet_check_format(pc_json_number(reply, "format")));
	json_array_foreach(json_object_get(reply, "found"), i, each) {
		shift(each, "replaced", -l->most_ahead);
		shift(each, "changed", -l->least_ahead);
		PC_TRY(adopt_writers(l, json_object_get(each, "writers")));
	}
	*found = json_incref(json_object_get(reply, "found"));
	return 0;
}

static bool may_pass(int result)
{
	return result == -ENOTCONN || result == -EBUSY;
}

/*
 * One that the database will always refuse is left out, or it would hold up all the others. That
 * leaves no gap if it is @undecided, as its request is then refused.
 */
static int send_changes(struct pc_uplink_labels *l, const json_t *undecided)
{
	while (l->sent < json_array_size(l->changes)) {
		json_auto_t *reply = NULL;
		int result = call(l, "SELECT node_change_labels($1, $2::jsonb)",
				  json_array_get(l->changes, l->sent), &reply);

		if (!result) {
			l->sent++;
			continue;
		}
		if (may_pass(result) || json_array_get(l->changes, l->sent) == undecided)
			return result;
		pc_say("warning: %s", pc_error_message());
		json_array_remove(l->changes, l->sent);
		PC_TRY(pc_uplink_note_gap(l->link, "has had labels refused; " WHAT_THEY_COVERED));
	}
	for (; l->sent > CHANGES_KEPT; l->sent--) {
		l->last_forgotten = pc_json_number(json_array_get(l->changes, 0), "number");
		json_array_remove(l->changes, 0);
	}
	return 0;
}

int pc_uplink_labels_check(struct pc_uplink_labels *l)
{
	json_auto_t *none = json_array(), *found = NULL;

	return send_changes(l, NULL) ?: pc_uplink_labels_read(l, none, &found);
}

int pc_uplink_labels_resume(struct pc_uplink_labels *l)
{
	int64_t last = pc_json_number(l->link->greeting, "last_change");

	/* A statement that takes too long then fails by itself, and the connection stays. */
	PC_TRY(pc_fleet_call(l->link->fleet, NULL, "SET statement_timeout = '2500ms'", ""));
	if (last < l->last_forgotten)
		PC_TRY(pc_uplink_note_gap(
			l->link, "has had labels lost in a fail-over; " WHAT_THEY_COVERED));
	l->last_forgotten = 0;
	l->last_number = last > l->last_number ? last : l->last_number;
	while (l->sent && pc_json_number(json_array_get(l->changes, l->sent - 1), "number") > last)
		l->sent--;
	return pc_uplink_labels_check(l);
}

/* Its taint's event may still be in the ring. */
static int add_chain(const struct pc_host *host, uint64_t session, json_t *about)
{
	json_auto_t *taint = NULL;
	__free char *chain = NULL;

	PC_TRY(pc_store_taint_of(host->store, session, &taint));
	if (!taint && !pc_collector_drain(host->collector))
		PC_TRY(pc_store_taint_of(host->store, session, &taint));
	chain = pc_json_has(taint, "chain") ? pc_json_dump(json_object_get(taint, "chain")) : NULL;
	json_object_set_new(about, "chain", chain ? json_string(chain) : json_null());
	return 0;
}

/* The taint is the kernel's word, and not the gateway's. */
static int sign(struct pc_uplink_labels *l, uint64_t id, json_t *change)
{
	const struct pc_host *host = &l->link->host;
	json_auto_t *about = json_incref(json_object_get(l->sessions, pc_id_format(id).text));
	int64_t now = pc_clock_now(CLOCK_REALTIME);
	struct pc_session session;
	bool is_tainted = pc_map_find_session(host->instance, id, &session) ||
			  session.taint >= PC_TAINT_NARROW;

	if (json_object_size(l->sessions) > SESSIONS_KEPT)
		json_object_clear(l->sessions);
	PC_TRY(about					? 0 :
	       pc_store_follow_replacement(host->store) ?:
		       pc_batch_describe_session(host->store, id, now, &about));
	PC_TRY(is_tainted && !json_object_get(about, "chain") ? add_chain(host, id, about) : 0);
	json_object_set(l->sessions, pc_id_format(id).text, about);
	l->last_number = now > l->last_number ? now : l->last_number + 1;
	shift(change, "since", l->least_ahead);
	return json_object_update_new(
		       change, json_pack("{s:I,s:b,s:I,s:I,s:O}", "session", (json_int_t)id,
					 "tainted", is_tainted, "time", (json_int_t)now, "number",
					 (json_int_t)l->last_number, "about", about)) ?
		       pc_fail(EINVAL, "that is no change") :
		       0;
}

/*
 * The end of a request waits for the database's return. Any other step has its request refused
 * instead.
 */
int pc_uplink_labels_change(struct pc_uplink_labels *l, uint64_t session, json_t *change)
{
	bool can_wait = pc_json_is(change, "step", "finish") || pc_json_is(change, "step", "fail");
	int result;

	PC_TRY(sign(l, session, change));
	json_array_append(l->changes, change);
	result = send_changes(l, can_wait ? NULL : change);
	if (result && json_array_get(l->changes, json_array_size(l->changes) - 1) == change &&
	    (!can_wait || json_array_size(l->changes) > 2 * CHANGES_KEPT))
		json_array_remove(l->changes, json_array_size(l->changes) - 1);
	return result;
}
