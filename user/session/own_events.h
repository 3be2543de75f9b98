/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Storing the events that user space makes. These take @fields over. */
#pragma once

#include "events/decode.h"
#include "loader/instance.h"
#include "store/events.h"

int pc_record_own_event(struct pc_store *store, uint64_t session, uint64_t seq,
			enum pc_event_type type, json_t *fields);

/* The same under the next number of a live session or an ended one. Call in a transaction. */
int pc_record_next_event(const struct pc_instance *instance, struct pc_store *store,
			 uint64_t session, enum pc_event_type type, json_t *fields);

/* The same in a transaction of its own. */
int pc_record_event_now(const struct pc_instance *instance, struct pc_store *store,
			uint64_t session, enum pc_event_type type, json_t *fields);
