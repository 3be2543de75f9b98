/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A node's side of fleet/orders.h: it shows its held requests, and has orders carried out. */
#pragma once

#include "sys/command_queue.h"
#include "uplink/uplink.h"

struct pc_node_orders {
	struct pc_uplink *link;
	struct pc_command_queue *commands;
	json_t *taken;	 /* by id, until they are answered */
	json_t *waiting; /* in their order, and with those that are being carried out */
	size_t singly;	 /* how many of the first need a command each */
	json_t *answers; /* that have yet to be sent */
	json_t *held;
	bool held_is_new;
};

void pc_node_orders_init(struct pc_node_orders *orders, struct pc_uplink *link);
void pc_node_orders_clear(struct pc_node_orders *orders);

void pc_node_orders_look_at_held(struct pc_node_orders *orders);

static inline bool pc_node_orders_have_news(const struct pc_node_orders *orders)
{
	return orders->held_is_new || json_array_size(orders->answers);
}

/* Sends the news, and starts on new orders. Sets @reply to all that the database has said. */
int pc_node_orders_call_in(struct pc_node_orders *orders, json_t **reply);
