// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The worker that keeps the fleet's record of this node, and takes its orders. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "uplink/orders.h"
#include "uplink/sender.h"

#define TICK_US 25000
/* Unless there is a backlog. Each batch waits for the server's disk. */
#define SEND_EVERY (100 * PC_MILLISECOND)
#define LOOK_EVERY (250 * PC_MILLISECOND)
#define CALL_EVERY (2 * PC_SECOND)
#define RETRY_FIRST (250 * PC_MILLISECOND)
#define RETRY_MAX (2 * PC_SECOND)
#define CALL_TIMEOUT (5 * PC_SECOND)
#define WORK_TIMEOUT (60 * PC_SECOND)

struct worker {
	struct pc_uplink *link;
	struct pc_sender sender;
	struct pc_late_writers late;
	struct pc_node_orders orders;
	int64_t next_try, pause, next_send, next_look, next_call;
	int64_t sent_late; /* by any other node */
	bool has_more;
};

static void clear_worker(struct worker *p)
{
	pc_batch_clear(&p->sender.batch);
	json_decref(p->late.judged);
	pc_node_orders_clear(&p->orders);
}

static bool is_due(int64_t *next, int64_t period)
{
	int64_t now = pc_clock_now(CLOCK_MONOTONIC);

	if (now < *next)
		return false;
	*next = now + period;
	return true;
}

static int connect_anew(struct worker *p)
{
	struct pc_uplink *link = p->link;
	__free char *listen = NULL;

	link->fleet->patience = CALL_TIMEOUT;
	PC_TRY(pc_uplink_connect(link, true));
	listen = pc_format("LISTEN portcullis_%" PRId64, pc_json_number(link->greeting, "number"));
	PC_TRY(pc_fleet_call(link->fleet, NULL, listen, ""));
	PC_TRY(pc_sender_resume(&p->sender));
	pc_sender_count_backlog(&p->sender);
	p->late.sent = pc_json_number(link->greeting, "sent");
	pc_late_writers_begin_anew(&p->late);
	p->orders.held_is_new = true;
	return 0;
}

static int call_in(struct worker *p)
{
	struct pc_uplink *link = p->link;
	json_auto_t *reply = NULL;

	link->fleet->patience = CALL_TIMEOUT;
	PC_TRY(pc_node_orders_call_in(&p->orders, &reply));
	if (p->sent_late != pc_json_number(reply, "sent_late"))
		pc_late_writers_begin_anew(&p->late);
	p->sent_late = pc_json_number(reply, "sent_late");
	link->fleet->patience = WORK_TIMEOUT;
	if (pc_json_flag(reply, "needs_tidying"))
		return pc_fleet_call(link->fleet, NULL, "SELECT node_tidy($1)", "t", link->key);
	return 0;
}

/* Orders come first, so that they are obeyed even while events are refused. */
static int work(struct worker *p)
{
	struct pc_uplink *link = p->link;
	int result;

	PC_TRY(link->fleet->connection ? 0 : connect_anew(p));
	PC_TRY(result = pc_fleet_take_notices(link->fleet));
	if (is_due(&p->next_look, LOOK_EVERY))
		pc_node_orders_look_at_held(&p->orders);
	if (is_due(&p->next_call, CALL_EVERY) || result || pc_node_orders_have_news(&p->orders))
		PC_TRY(call_in(p));
	if (p->has_more || p->pause || link->is_stopping || is_due(&p->next_send, SEND_EVERY)) {
		PC_TRY(result = pc_sender_step(&p->sender, &p->late));
		p->has_more = result;
	}
	return pc_late_writers_step(&p->late);
}

static void step(struct worker *p)
{
	int result = work(p);

	if (result) {
		pc_fleet_disconnect(p->link->fleet);
		p->has_more = false;
		p->pause = p->pause ? MIN(2 * p->pause, RETRY_MAX) : RETRY_FIRST;
		p->next_try = pc_clock_now(CLOCK_MONOTONIC) + p->pause;
		pc_uplink_tell(p->link, result);
		pc_sender_count_backlog(&p->sender);
	} else {
		p->pause = 0;
		pc_uplink_tell(p->link, 0);
	}
}

int pc_uplink_run_record(struct pc_uplink *link)
{
	__cleanup(clear_worker) struct worker p = { link,
						    { link },
						    { link, .judged = json_object() } };

	pc_node_orders_init(&p.orders, link);
	for (;;) {
		bool is_last = link->is_stopping;

		if (is_last || pc_clock_now(CLOCK_MONOTONIC) >= p.next_try)
			step(&p);
		if (is_last && !p.has_more)
			return 0;
		event_base_loopexit(link->loop,
				    &(struct timeval){ .tv_usec = p.has_more ? 0 : TICK_US });
		event_base_dispatch(link->loop);
	}
}
