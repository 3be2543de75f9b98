// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/collector.h"

#include <sched.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "events/courtesy.h"
#include "events/vocabulary.h"
#include "kernel/load.h"
#include "store/events.h"
#include "store/sessions.h"

#define BATCH_MAX 2048
#define BACKLOG (1 << 20)
#define LEGENDS_MAX 1024

struct cached_legend {
	uint64_t session;
	struct pc_legend legend;
};

struct pc_collector {
	struct pc_instance *instance;
	struct pc_store *store;
	struct pc_ring *ring;
	char *ring_name;
	PC_VEC(struct cached_legend) legends;
};

struct pc_collector *pc_collector_new(struct pc_instance *instance, struct pc_store *store)
{
	struct pc_collector *collector = pc_alloc(sizeof(*collector));

	collector->instance = instance;
	collector->store = store;
	return collector;
}

static void forget_legends(struct pc_collector *c)
{
	pc_vec_each(cached, &c->legends) {
		json_decref(cached->legend.rules);
		json_decref(cached->legend.roots);
	}
	c->legends.len = 0;
}

void pc_collector_free(struct pc_collector *c)
{
	if (!c)
		return;
	forget_legends(c);
	free(c->legends.items);
	free(c->ring_name);
	pc_ring_free(c->ring);
	free(c);
}

static int open_ring(struct pc_collector *c)
{
	if (c->ring)
		return 0;
	PC_TRY(pc_instance_find_pins(c->instance));
	if (!pc_group_is_loaded(c->instance, PC_GROUP_CORE))
		return 0;
	PC_TRY(pc_ring_open(c->instance, &c->ring));
	c->ring_name = pc_format("%s/%u", pc_boot_id(), pc_ring_id(c->ring));
	return 0;
}

struct pc_ring *pc_collector_ring(struct pc_collector *c)
{
	return open_ring(c) ? NULL : c->ring;
}

/* A session that the store has forgotten gets an empty legend; its events are still kept. */
static int read_legend(struct pc_store *store, uint64_t session, struct pc_legend *legend)
{
	static const char *const lists[] = { "allow", "deny", "proxies" };
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *policy = NULL;
	int result = pc_store_get_session(store, session, &row);

	if (result)
		return result == -ENOENT ? 0 : result;
	PC_TRY(pc_store_get_policy(store, pc_json_string(row.details, "policy_digest"), &policy));
	legend->roots = json_incref(json_object_get(row.details, "roots"));
	legend->rules = json_array();
	for (size_t i = 0; i < PC_COUNT(lists); i++)
		json_array_extend(legend->rules,
				  json_object_get(json_object_get(policy, "network"), lists[i]));
	return 0;
}

static int legend_of(struct pc_collector *c, uint64_t session, struct pc_legend *legend)
{
	pc_vec_each(cached, &c->legends) {
		if (cached->session == session) {
			*legend = cached->legend;
			return 0;
		}
	}
	if (c->legends.len == LEGENDS_MAX)
		forget_legends(c);
	PC_TRY(read_legend(c->store, session, legend));
	pc_vec_push(&c->legends, (struct cached_legend){ session, *legend });
	return 0;
}

static int store_record(struct pc_collector *c, const struct pc_record *record, int64_t tai_offset)
{
	const struct pc_event *event = record->event;
	struct pc_legend legend = { 0 };
	json_auto_t *fields = NULL;
	__free char *text = NULL;

	pc_courtesy_serve(record);
	PC_TRY(legend_of(c, event->session, &legend));
	fields = pc_record_fields(record, &legend);
	text = pc_json_dump(fields);
	return pc_store_add_event(c->store, &(struct pc_event_row){
						    .session = event->session,
						    .seq = event->seq,
						    .time = (int64_t)event->time - tai_offset,
						    .type = pc_event_types[event->type],
						    .verdict = pc_verdicts[event->verdict],
						    .alert = pc_record_is_alert(record),
						    .fields = text,
					    });
}

/* Runs inside a transaction, which keeps other collectors from moving the position. */
static int store_batch(struct pc_collector *c, uint64_t *position)
{
	int64_t tai_offset = pc_clock_tai_offset();
	struct pc_record record;
	const void *bytes;
	size_t len;

	PC_TRY(pc_store_get_position(c->store, c->ring_name, position));
	if (*position < pc_ring_start(c->ring))
		*position = pc_ring_start(c->ring);
	for (int i = 0; i < BATCH_MAX && *position < pc_ring_end(c->ring); i++) {
		if (!pc_ring_next(c->ring, position, &bytes, &len))
			break;
		if (pc_record_read(bytes, len, &record))
			PC_TRY(store_record(c, &record, tai_offset));
	}
	return pc_store_set_position(c->store, c->ring_name, *position);
}

static int collect(struct pc_collector *c, bool wait)
{
	uint64_t position = 0;

	PC_TRY(pc_store_begin(c->store, wait));
	PC_TRY(pc_store_end(c->store, store_batch(c, &position)));
	pc_ring_release(c->ring, position);
	if (pc_ring_end(c->ring) - position > BACKLOG)
		pc_clock_sleep(2 * PC_MILLISECOND); /* lets other writers have the store */
	return 0;
}

int pc_collector_step(struct pc_collector *c)
{
	PC_TRY(open_ring(c));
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
