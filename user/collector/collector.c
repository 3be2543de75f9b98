// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "collector/collector.h"

#include <inttypes.h>
#include <sched.h>

#include "actions/kernel_requests.h"
#include "actions/triggers.h"
#include "base/clock.h"
#include "base/json.h"
#include "collector/annotate.h"
#include "events/vocabulary.h"
#include "loader/admitted_pods.h"
#include "loader/load.h"
#include "store/retention.h"
#include "store/space.h"

#define BATCH_TIME PC_SECOND /* other writers give up on one that does not commit */
#define LOOK_AHEAD_EVERY 256 /* records */
#define BACKLOG (1 << 20)

struct pc_collector {
	struct pc_instance *instance;
	struct pc_store *store;
	struct pc_ring *ring;
	struct pc_requests requests;
	struct pc_label_journal *journal;
	struct pc_session_cache cache;
	uint64_t fired[PC_TRIGGER_KINDS][256]; /* sessions, each at one place by its id */
	pc_buffer fields;		       /* of the event at hand */
	bool is_behind;
};

struct pc_collector *pc_collector_new(struct pc_label_journal *journal)
{
	struct pc_collector *collector = pc_alloc(sizeof(*collector));

	collector->instance = journal->instance;
	collector->store = journal->store;
	collector->journal = journal;
	collector->cache.instance = journal->instance;
	return collector;
}

void pc_collector_free(struct pc_collector *c)
{
	if (!c)
		return;
	pc_session_cache_clear(&c->cache);
	pc_requests_clear(&c->requests);
	pc_ring_free(c->ring);
	free(c->fields.items);
	free(c);
}

static int open_ring(struct pc_collector *c)
{
	if (c->ring)
		return 0;
	PC_TRY(pc_instance_find_pins(c->instance));
	if (!pc_prog_group_is_loaded(c->instance, PC_PROGS_CORE))
		return 0;
	pc_requests_clear(&c->requests);
	PC_TRY(pc_requests_open(&c->requests, c->instance));
	return pc_ring_open(c->instance, "events", &c->ring);
}

struct pc_ring *pc_collector_ring(struct pc_collector *c)
{
	return open_ring(c) ? NULL : c->ring;
}

static void name_container(struct pc_collector *c, uint64_t pod, const struct pc_event *event)
{
	__free char *admission = pc_admitted_pod_path(c->instance->pin_dir, pod);
	__free char *name = pc_admitted_pod_container(admission, event->net.child_cgroup);

	if (name)
		pc_pack_text(&c->fields, "container", name);
	else
		pc_pack_null(&c->fields, "container");
}

/* The ring fills up within its own length from where storing stopped. */
static const char *loss_reason_at(const struct pc_collector *c, uint64_t position)
{
	const volatile struct pc_ring_progress *progress = c->requests.progress;

	if (!progress || !progress->stall_error ||
	    position > progress->stalled_at + 2 * pc_ring_size(c->ring))
		return PC_LOST_REASON;
	if (progress->stall_error == ENOSPC)
		return "the store's disk was full";
	return progress->stall_error == ETXTBSY ?
		       "a reader kept the store from staying within its limit" :
		       "the store could not be written";
}

const char *pc_collector_loss_reason(const struct pc_collector *c)
{
	return loss_reason_at(c, c->ring ? pc_ring_end(c->ring) : 0);
}

/*
 * The kernel fires a trigger by the alerts that it raises. This adds those that only the store
 * shows: findings, losses, and what came before a reload or an upgrade.
 */
static int fire_if_due(struct pc_collector *c, const struct pc_event_row *row,
		       const json_t *respond, enum pc_trigger_kind kind)
{
	struct pc_trigger trigger = pc_trigger_from_json(respond, kind);
	uint64_t *known = &c->fired[kind][row->session % PC_COUNT(*c->fired)];
	int64_t count = 1;
	int fired;

	if (*known == row->session)
		return 0;
	if (trigger.after && kind == PC_TRIGGER_ON_DENIALS)
		PC_TRY(pc_store_count_denials(c->store, row->session, trigger.after, &count));
	if (!trigger.after || count < trigger.after)
		return 0;
	fired = pc_store_has_trigger(c->store, row->session, pc_trigger_names[kind]);
	if (!fired &&
	    pc_trigger_fire(c->instance, (struct pc_id_key){ row->session, kind }, &trigger))
		pc_say("cannot respond to an alert of session " PC_ID_FORMAT ": %s", row->session,
		       pc_error_message());
	else if (fired >= 0)
		*known = row->session;
	return fired < 0 ? fired : 0;
}

static int store_record(struct pc_collector *c, const struct pc_record *record, uint64_t position)
{
	const struct pc_event *event = record->event;
	struct pc_event_row row = {
		.session = event->session,
		.seq = event->seq,
		.time = (int64_t)event->time - record->tai_offset,
		.type = pc_event_types[event->type].name,
		.verdict = pc_verdicts[event->verdict],
		.alert = pc_event_is_alert(event),
	};
	struct pc_session_info info;
	json_auto_t *respond = NULL;

	PC_TRY(pc_session_cache_get(&c->cache, c->store, event, &info));
	c->fields.len = 0;
	pc_record_fields(record, &info, &c->fields);
	if (info.pod)
		name_container(c, info.pod, event);
	if (event->type == PC_EVENT_LOST)
		pc_pack_update(&c->fields,
			       json_pack("{s:s}", "reason", loss_reason_at(c, position)));
	respond = json_incref(info.respond);
	PC_TRY(pc_annotate(c->store, &c->cache, event, &row, &c->fields));
	row.fields = pc_packed_in(&c->fields);
	PC_TRY(pc_store_add_event(c->store, &row));
	if (!respond || !row.alert || event->type == PC_EVENT_CONTROL)
		return 0;
	PC_TRY(fire_if_due(c, &row, respond, PC_TRIGGER_ON_ALERT));
	return event->verdict == PC_VERDICT_ALLOW ?
		       0 :
		       fire_if_due(c, &row, respond, PC_TRIGGER_ON_DENIALS);
}

/*
 * Runs inside a transaction, which keeps other collectors from moving the position. It stays behind
 * the requests that have been served, and makes way for a new one.
 */
static int store_batch(struct pc_collector *c, uint64_t *position)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC_COARSE) + BATCH_TIME;
	struct pc_record record = { .tai_offset = pc_clock_tai_offset() };
	struct pc_store_settings settings;
	const void *bytes;
	size_t len;

	PC_TRY(pc_store_get_settings(c->store, &settings));
	record.mask_argv = settings.mask_argv;
	PC_TRY(pc_store_get_position(c->store, pc_ring_name(c->ring), position));
	if (*position < pc_ring_start(c->ring))
		*position = pc_ring_start(c->ring);
	for (int i = 1; pc_store_has_room(c->store) && *position < c->requests.progress->served;
	     i++) {
		if (!pc_ring_next(c->ring, position, &bytes, &len))
			break;
		if (pc_record_read(bytes, len, &record))
			PC_TRY(store_record(c, &record, *position));
		if (pc_clock_now(CLOCK_MONOTONIC_COARSE) > deadline ||
		    (i % LOOK_AHEAD_EVERY == 0 && pc_requests_are_waiting(&c->requests)))
			break;
	}
	return pc_store_set_position(c->store, pc_ring_name(c->ring), *position);
}

static int store(struct pc_collector *c, bool wait, uint64_t *position)
{
	PC_TRY(pc_store_make_room(c->store, wait));
	PC_TRY(pc_store_begin(c->store, wait));
	return pc_store_end(c->store, store_batch(c, position));
}

static int collect(struct pc_collector *c, bool wait)
{
	uint64_t position = 0, end = pc_ring_end(c->ring);
	int result;

	pc_requests_serve(&c->requests);
	result = store(c, wait, &position);
	if (result && result != -EBUSY) {
		c->requests.progress->stalled_at = pc_ring_start(c->ring);
		c->requests.progress->stall_error = -result;
	}
	if (result) {
		pc_session_cache_clear(&c->cache); /* a row that it restored has been rolled back */
		return result;
	}
	pc_ring_release(c->ring, position);
	c->is_behind = position < end;
	pc_requests_serve(&c->requests);
	if (pc_ring_end(c->ring) - position > BACKLOG)
		pc_clock_sleep(2 * PC_MILLISECOND); /* lets other writers have the store */
	return 0;
}

bool pc_collector_is_behind(const struct pc_collector *c)
{
	return c->is_behind;
}

int pc_collector_step(struct pc_collector *c)
{
	int result;

	c->is_behind = false;
	PC_TRY(open_ring(c));
	result = c->ring && pc_ring_start(c->ring) < pc_ring_end(c->ring) ? collect(c, false) : 0;
	return result ?: pc_label_journal_save_if_due(c->journal);
}

int pc_collector_drain(struct pc_collector *c)
{
	PC_TRY(open_ring(c));
	if (!c->ring)
		return 0;
	for (uint64_t end = pc_ring_end(c->ring); pc_ring_start(c->ring) < end; sched_yield())
		PC_TRY(collect(c, true));
	return 0;
}
