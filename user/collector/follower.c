// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "collector/follower.h"

#include "store/migrate.h"

#define TICK_US 25000

struct pc_follower {
	struct pc_follow follow;
	struct event_base *loop;
	struct event *tick, *ring_ready, *go_on;
	bool has_role, warned, warned_of_migration, is_failing;
	uint64_t backlog_end; /* the ring's end at the last tick */
	int result;
};

void pc_follower_resign(struct pc_follower *f)
{
	if (!f->has_role)
		return;
	event_del(f->ring_ready);
	event_del(f->go_on);
	pc_instance_unlock(f->follow.instance, PC_LOCK_COLLECTOR);
	f->has_role = false;
}

/* Trouble with the store is told once. It must not end a `run`, whose events wait in the ring. */
static void note_trouble(struct pc_follower *f, int result)
{
	pc_follower_resign(f);
	if (result != -EBUSY && !f->warned)
		pc_say("cannot store events for now: %s", pc_error_message());
	f->warned |= result != -EBUSY;
}

static void collect(struct pc_follower *f)
{
	int result = pc_collector_step(f->follow.collector);

	if (!result && f->has_role && pc_collector_is_behind(f->follow.collector))
		event_add(f->go_on, &(struct timeval){ 0 });
	if (result != -EBUSY)
		f->is_failing = result;
	if (result)
		note_trouble(f, result);
}

bool pc_follower_is_failing(const struct pc_follower *f)
{
	return f->is_failing;
}

int pc_follower_poll(struct pc_follower *f)
{
	if (!f->follow.visit)
		return 0;
	return pc_store_query_events(f->follow.store, &f->follow.query, f->follow.visit,
				     f->follow.context);
}

static void on_ring_ready(evutil_socket_t fd, short what, void *follower)
{
	collect(follower);
}

static void seek_role(struct pc_follower *f)
{
	struct pc_ring *ring = f->follow.collector ? pc_collector_ring(f->follow.collector) : NULL;
	bool yields = ring && !f->follow.is_agent &&
		      pc_instance_is_locked(f->follow.instance, PC_LOCK_AGENT);

	if (yields)
		pc_follower_resign(f);
	if (!ring || f->has_role)
		return;
	if (!f->ring_ready)
		f->ring_ready = pc_must(event_new(f->loop, pc_ring_fd(ring),
						  EV_READ | EV_PERSIST | EV_ET, on_ring_ready, f));
	f->has_role = !yields && pc_instance_lock(f->follow.instance, PC_LOCK_COLLECTOR, false);
	if (f->has_role)
		event_add(f->ring_ready, NULL);
	else if (pc_ring_start(ring) < f->backlog_end)
		collect(f); /* which serves requests even while the holder has the store */
	f->backlog_end = pc_ring_end(ring);
}

static void migrate(struct pc_follower *f)
{
	int result = pc_store_migrate_events(f->follow.store, false);

	if (result >= 0 || result == -EBUSY || f->warned_of_migration)
		return;
	pc_say("warning: cannot migrate older events for now: %s", pc_error_message());
	f->warned_of_migration = true;
}

static void on_tick(evutil_socket_t fd, short what, void *follower)
{
	struct pc_follower *f = follower;

	seek_role(f);
	if (f->has_role)
		collect(f); /* labels and routine events wake nobody */
	if (f->has_role && !pc_collector_is_behind(f->follow.collector))
		migrate(f);
	f->result = pc_store_follow_replacement(f->follow.store) ?: pc_follower_poll(f);
	if (f->result == -EPIPE)
		event_base_loopbreak(f->loop);
	else if (f->result && f->result != -EAGAIN)
		note_trouble(f, f->result);
}

int pc_follower_new(const struct pc_follow *follow, struct pc_follower **follower)
{
	__follower struct pc_follower *f = pc_alloc(sizeof(*f));

	f->follow = *follow;
	f->follow.query.order = PC_BY_ARRIVAL;
	f->loop = event_base_new();
	if (!f->loop)
		return pc_fail_errno("cannot make an event loop");
	f->tick = pc_must(event_new(f->loop, -1, EV_PERSIST, on_tick, f));
	f->go_on = pc_must(evtimer_new(f->loop, on_ring_ready, f));
	event_add(f->tick, &(struct timeval){ .tv_usec = TICK_US });
	*follower = pc_take(f);
	return 0;
}

void pc_follower_free(struct pc_follower *f)
{
	if (!f)
		return;
	pc_follower_resign(f);
	if (f->ring_ready)
		event_free(f->ring_ready);
	if (f->go_on)
		event_free(f->go_on);
	if (f->tick)
		event_free(f->tick);
	if (f->loop)
		event_base_free(f->loop);
	free(f);
}

struct event_base *pc_follower_loop(const struct pc_follower *f)
{
	return f->loop;
}

int pc_follower_run(struct pc_follower *f)
{
	seek_role(f);
	if (event_base_dispatch(f->loop) < 0)
		return pc_fail_errno("the event loop failed");
	pc_follower_resign(f);
	return f->result == -EPIPE ? f->result : 0;
}
