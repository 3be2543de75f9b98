// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/orders.h"

#include "base/clock.h"
#include "base/json.h"

/* Long enough for a node to come back after the database's restart, or for a slow freeze. */
#define TIMEOUT (5 * PC_SECOND)
#define TIMEOUT_WITH_THE_LIVING (20 * PC_SECOND)
#define LOOK (20 * PC_MILLISECOND)

void pc_fleet_orders_clear(pc_fleet_orders *orders)
{
	pc_vec_each(order, orders) {
		json_decref(order->details);
		json_decref(order->answer);
		free(order->node);
	}
	free(orders->items);
}

/* The ids are ours, so giving an order again changes nothing, unless a fail-over has lost it. */
static int give(struct pc_fleet *f, const json_t *all, pc_fleet_orders *orders)
{
	json_auto_t *nodes = NULL;

	PC_TRY(pc_fleet_call(
		f, &nodes,
		"SELECT jsonb_agg(operator_order((o->'id')::bigint, (o->'session')::bigint, o->>'action', o->'details'))"
		" FROM jsonb_array_elements($1::jsonb) o",
		"j", all));
	pc_vec_each(order, orders)
		order->node =
			order->node ?:
				      pc_strdup(
					      json_string_value(json_array_get(nodes, order - orders->items)) ?:
						      "");
	return 0;
}

static int64_t patience_for(const json_t *state)
{
	if (pc_json_has(state, "answer"))
		return 0;
	return pc_json_flag(state, "silent") ? TIMEOUT : TIMEOUT_WITH_THE_LIVING;
}

/* Sets how long to wait in all. Returns whether the database has each of them. */
static int read_answers(struct pc_fleet *f, int64_t first, pc_fleet_orders *orders,
			int64_t *patience)
{
	json_auto_t *states = NULL;
	json_t *state;
	size_t i;

	PC_TRY(pc_fleet_call(
		f, &states,
		"SELECT jsonb_agg(jsonb_build_object('place', id - $1, 'silent', silent, 'answer', coalesce(answer,"
		" CASE WHEN removed AND action IN ('distrust', 'trust') THEN '{}'::jsonb"
		" WHEN removed THEN jsonb_build_object('failure', 'it has been removed from the fleet') END)))"
		" FROM orders JOIN node_states n ON n.number = node WHERE id >= $1 AND id < $1 + $2",
		"ii", first, (int64_t)orders->len));
	*patience = 0;
	json_array_foreach(states, i, state) {
		struct pc_fleet_order *order = &orders->items[pc_json_number(state, "place")];

		if (!order->answer && pc_json_has(state, "answer"))
			order->answer = json_incref(json_object_get(state, "answer"));
		*patience = patience_for(state) > *patience ? patience_for(state) : *patience;
	}
	return json_array_size(states) == orders->len;
}

int pc_fleet_give_orders(struct pc_fleet *f, pc_fleet_orders *orders)
{
	json_auto_t *all = json_array();
	int64_t patience = 0, start = 0;
	uint64_t first;
	int has_all = false;

	if (getentropy(&first, sizeof(first)))
		return pc_fail_errno("cannot get random bytes");
	first >>= 2;
	pc_vec_each(order, orders)
		json_array_append_new(
			all,
			json_pack("{s:I,s:I,s:s,s:o}", "id",
				  (json_int_t)first + (json_int_t)json_array_size(all), "session",
				  (json_int_t)order->session, "action", order->action, "details",
				  json_incref(order->details) ?: json_object()));
	while (orders->len && (!has_all || pc_clock_now(CLOCK_MONOTONIC) - start < patience)) {
		int64_t asked = pc_clock_now(CLOCK_MONOTONIC);

		PC_TRY(has_all ? 0 : give(f, all, orders));
		pc_clock_sleep(LOOK);
		has_all = read_answers(f, (int64_t)first, orders, &patience);
		if (has_all < 0)
			return pc_context(has_all,
					  "the orders are given, but their answers cannot be read");
		if (!start || pc_clock_now(CLOCK_MONOTONIC) - asked >
				      PC_SECOND) /* the database has been away */
			start = pc_clock_now(CLOCK_MONOTONIC);
	}
	return 0;
}

int pc_fleet_order_outcome(const struct pc_fleet_order *order)
{
	if (!order->answer)
		return pc_fail(ETIMEDOUT,
			       "the node %s has not answered; it will obey when it returns",
			       order->node);
	if (pc_json_has(order->answer, "failure"))
		return pc_fail(EIO, "on the node %s: %s", order->node,
			       pc_json_string(order->answer, "failure"));
	return 0;
}

/* A node can claim anything, so a request counts only if its session is that node's. */
int pc_fleet_list_held(struct pc_fleet *f, json_t *requests)
{
	__rows PGresult *nodes = NULL;
	int result = 0;

	PC_TRY(pc_fleet_query(
		f, &nodes,
		"SELECT name, held, silent, (SELECT jsonb_object_agg(lpad(to_hex(id), 16, '0'), name) FROM sessions"
		" WHERE node = number AND ended IS NULL) FROM node_states WHERE held <> '[]'",
		&(struct pc_fleet_params){ 0 }));
	for (int node = 0; node < pc_pq.ntuples(nodes); node++) {
		json_auto_t *held = pc_fleet_json(nodes, node, 1),
			    *sessions = pc_fleet_json(nodes, node, 3);
		const char *name = pc_fleet_text(nodes, node, 0);
		json_t *request;
		size_t i;

		if (pc_fleet_number(nodes, node, 2)) {
			result = pc_fail(
				ETIMEDOUT,
				"the node %s is silent, so its requests cannot be decided from here",
				name);
			continue;
		}
		json_array_foreach(held, i, request)
			if (json_object_get(sessions, pc_json_string(request, "session_id")) &&
			    !json_object_set_new(request, "node", pc_json_text(name)))
				json_array_append(requests, request);
	}
	return result;
}
