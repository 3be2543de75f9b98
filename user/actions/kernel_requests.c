// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/kernel_requests.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "actions/dns_reply.h"
#include "actions/stop.h"
#include "cgroup/control.h"
#include "events/decode.h"
#include "net/reset.h"

static bool is_request(const struct pc_event *event)
{
	if (event->type == PC_EVENT_CONTROL)
		return !(event->flags & PC_EVENT_AUDIT) && !pc_event_is_decision(event);
	return event->flags & (PC_EVENT_KILL | PC_EVENT_REPLY | PC_EVENT_RESET);
}

static void serve(const struct pc_instance *instance, const struct pc_record *record)
{
	const struct pc_event *event = record->event;
	int result = 0;

	if (event->type == PC_EVENT_CONTROL)
		result = pc_stop(instance, event->session, event->control.action);
	else if (event->flags & PC_EVENT_KILL)
		result = pc_control_kill(instance, event->session);
	if (result && result != -ENOENT)
		pc_say("cannot stop session " PC_ID_FORMAT ": %s", (uint64_t)event->session,
		       pc_error_message());
	if (event->flags & PC_EVENT_REPLY)
		pc_dns_reply(record);
	if (event->flags & PC_EVENT_RESET)
		pc_reset_connection(event);
}

static bool advance(struct pc_requests *r, uint64_t from, uint64_t to)
{
	return __sync_bool_compare_and_swap(&r->progress->served, from, to);
}

struct request {
	uint64_t at, next;
	size_t len;
	_Alignas(struct pc_event) char bytes[PC_RING_RECORD_MAX - sizeof(uint64_t)];
};

/*
 * Moves the shared position up to the next request, and copies that. Another process may release
 * what we are reading, so what was read counts only if the ring still holds it afterwards.
 */
static bool find_next(struct pc_requests *r, uint64_t end, struct request *found)
{
	for (;;) {
		uint64_t served = r->progress->served, start = pc_ring_start(r->ring);
		const void *bytes;
		bool asks;

		found->at = found->next = served > start ? served : start;
		if (found->at >= end || !pc_ring_next(r->ring, &found->next, &bytes, &found->len))
			return false;
		asks = found->len >= sizeof(struct pc_event) && found->len < sizeof(found->bytes) &&
		       is_request(bytes);
		if (asks)
			memcpy(found->bytes, bytes, found->len);
		atomic_thread_fence(memory_order_acquire);
		if (pc_ring_start(r->ring) > found->at)
			continue;
		if (advance(r, served, asks ? found->at : found->next) && asks)
			return true;
	}
}

/* A request counts as served only afterwards, so one that is cut short is served again. */
void pc_requests_serve(struct pc_requests *r)
{
	uint64_t end = pc_ring_end(r->ring);
	struct pc_record record;
	struct request request;

	while (find_next(r, end, &request)) {
		if (pc_record_read(request.bytes, request.len, &record))
			serve(r->instance, &record);
		advance(r, request.at, request.next);
	}
}

bool pc_requests_are_waiting(struct pc_requests *r)
{
	struct request request;

	return find_next(r, pc_ring_end(r->ring), &request);
}

int pc_requests_open(struct pc_requests *r, const struct pc_instance *instance)
{
	__close int map = pc_instance_map(instance, "events_progress");
	void *shared = map < 0 ? &r->own_progress :
				 mmap(NULL, sizeof(*r->progress), PROT_READ | PROT_WRITE,
				      MAP_SHARED, map, 0);

	if (shared == MAP_FAILED)
		return pc_fail_errno("cannot map the ring buffer's position");
	r->instance = instance;
	r->progress = shared;
	return pc_ring_open(instance, "events", &r->ring);
}

void pc_requests_clear(struct pc_requests *r)
{
	if (r->progress && r->progress != &r->own_progress)
		munmap((void *)r->progress, sizeof(*r->progress));
	pc_ring_free(r->ring);
	*r = (struct pc_requests){ 0 };
}
