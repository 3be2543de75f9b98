/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Events on their way to the fleet, as the arguments of node_send in fleet/sql/node.sql. */
#pragma once

#include "fleet/connection.h"
#include "store/events.h"

#define PC_BATCH_COLUMNS 16

struct pc_batch {
	struct pc_store *store;
	/* When the writers of each summed object were last added. It outlasts the batch. */
	json_t *objects;

	pc_buffer columns[PC_BATCH_COLUMNS], fields;
	json_t *metadata, *sessions;
	uint32_t count;
	uint64_t last_session;
	bool has_unknown_reads;
	struct pc_event_row last; /* only its numbers */
};

/* Empties it. */
void pc_batch_begin(struct pc_batch *batch);
void pc_batch_clear(struct pc_batch *batch);

/* A pc_event_visitor. It gives -EAGAIN with the event that fills the batch. */
int pc_batch_add(const struct pc_event_row *event, void *batch);

/* Appends its columns, which @params then borrows. */
void pc_batch_end(struct pc_batch *batch, struct pc_fleet_params *params);

/* What every fact about a session begins with. */
int pc_batch_describe_session(struct pc_store *store, uint64_t id, int64_t time, json_t **fact);
