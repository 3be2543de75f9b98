/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Sends the store's events to the fleet. The store is the outbox, and the database has the cursor,
 * which moves with the events. So each arrives once, whoever is killed, and whatever a fail-over
 * loses is sent again.
 */
#pragma once

#include "uplink/batch.h"
#include "uplink/late_writers.h"

struct pc_sender {
	struct pc_uplink *link;
	struct pc_batch batch;
	int64_t position, time; /* of the last event that has been sent */
	unsigned int store_generation;
	bool has_left_out;
};

/* Call for each new connection. */
int pc_sender_resume(struct pc_sender *sender);

/* Sends one batch, if there is anything to send. Returns whether more is waiting. */
int pc_sender_step(struct pc_sender *sender, struct pc_late_writers *late);

/* Sets link->behind. */
void pc_sender_count_backlog(struct pc_sender *sender);
