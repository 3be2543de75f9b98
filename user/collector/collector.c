// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "collector/collector.h"

#include <sched.h>

#include "actions/intervene.h"
#include "actions/kernel_requests.h"
#include "base/clock.h"
#include "base/json.h"
#include "collector/annotate.h"
#include "events/vocabulary.h"
#include "loader/admitted_pods.h"
#include "loader/load.h"
#include "store/retention.h"

#define BATCH_MAX 32768
#define BATCH_TIME PC_SECOND /* other writers give up on one that does not commit */
#define BACKLOG (1 << 20)

struct pc_collector {
	struct pc_instance *instance;
	struct pc_store *store;
	struct pc_ring *ring;
	struct pc_label_journal *journal;
	struct pc_session_cache cache;
	bool is_behind;
};

struct pc_collector *pc_collector_new(struct pc_label_journal *journal)
{
	struct pc_collector *collector = pc_alloc(sizeof(*collector));

	collector->instance = journal->instance;
	collector->store = journal->store;
	collector->journal = journal;
	return collector;
}

void pc_collector_free(struct pc_collector *c)
{
	if (!c)
		return;
	pc_session_cache_clear(&c->cache);
	pc_ring_free(c->ring);
	free(c);
}

static int open_ring(struct pc_collector *c)
{
	if (c->ring)
		return 0;
	PC_TRY(pc_instance_find_pins(c->instance));
	if (!pc_prog_group_is_loaded(c->instance, PC_PROGS_CORE))
		return 0;
	return pc_ring_open(c->instance, "events", &c->ring);
}

struct pc_ring *pc_collector_ring(struct pc_collector *c)
{
	return open_ring(c) ? NULL : c->ring;
}

static void name_container(const struct pc_collector *c, uint64_t pod, const struct pc_event *event,
			   json_t *fields)
{
	__free char *admission = pc_admitted_pod_path(c->instance->pin_dir, pod);
	__free char *name = pc_admitted_pod_container(admission, event->net.child_cgroup);

	json_object_set_new(fields, "container", name ? pc_json_text(name) : json_null());
}

static int store_record(struct pc_collector *c, const struct pc_record *record)
{
	const struct pc_event *event = record->event;
	struct pc_event_row row = {
		.session = event->session,
		.seq = event->seq,
		.time = (int64_t)event->time - record->tai_offset,
		.type = pc_event_types[event->type].name,
		.verdict = pc_verdicts[event->verdict],
		.alert = pc_record_is_alert(record),
	};
	struct pc_session_info info;
	json_auto_t *fields = NULL, *respond = NULL;

	pc_courtesy_serve(c->instance, record);
	PC_TRY(pc_session_cache_get(&c->cache, c->store, event, &info));
	fields = pc_record_fields(record, &info);
	if (info.pod)
		name_container(c, info.pod, event, fields);
	respond = json_incref(info.respond);
	PC_TRY(pc_annotate(c->store, &c->cache, event, &row, fields));
	PC_TRY(pc_store_add_event(c->store, &row, fields));
	return respond && row.alert ? pc_intervene_by_policy(c->instance, c->store, respond, &row) :
				      0;
}

/* Runs inside a transaction, which keeps other collectors from moving the position. */
static int store_batch(struct pc_collector *c, uint64_t *position)
{
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC_COARSE) + BATCH_TIME;
	struct pc_record record = { .tai_offset = pc_clock_tai_offset() };
	struct pc_store_settings settings;
	const void *bytes;
	size_t len;

	PC_TRY(pc_store_get_settings(c->store, &settings));
	record.mask_argv = settings.mask_argv;
	PC_TRY(pc_store_expire(c->store));
	PC_TRY(pc_store_get_position(c->store, pc_ring_name(c->ring), position));
	if (*position < pc_ring_start(c->ring))
		*position = pc_ring_start(c->ring);
	for (int i = 0; i < BATCH_MAX && *position < pc_ring_end(c->ring); i++) {
		if (!pc_ring_next(c->ring, position, &bytes, &len))
			break;
		if (pc_record_read(bytes, len, &record))
			PC_TRY(store_record(c, &record));
		if (pc_clock_now(CLOCK_MONOTONIC_COARSE) > deadline)
			break;
	}
	return pc_store_set_position(c->store, pc_ring_name(c->ring), *position);
}

static int collect(struct pc_collector *c, bool wait)
{
	uint64_t position = 0, end = pc_ring_end(c->ring);

	if (end - pc_ring_start(c->ring) > BACKLOG)
		PC_TRY(pc_store_expect_bulk(c->store));
	PC_TRY(pc_store_begin(c->store, wait));
	PC_TRY(pc_store_end(c->store, store_batch(c, &position)));
	pc_ring_release(c->ring, position);
	c->is_behind = position < end;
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
	c->is_behind = false;
	PC_TRY(open_ring(c));
	PC_TRY(pc_label_journal_save_if_due(c->journal));
	return c->ring && pc_ring_start(c->ring) < pc_ring_end(c->ring) ? collect(c, false) : 0;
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
