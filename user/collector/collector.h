/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Moves events from the ring buffer to the store. The ring's position is committed with the events
 * and only then handed back to the kernel, so any process may collect, and may die at any moment,
 * without an event being lost or stored twice.
 */
#pragma once

#include "files/label_journal.h"
#include "loader/ring.h"

struct pc_collector;

/*
 * Borrows @journal, with its instance and store. The instance need not have its programs loaded
 * yet.
 */
struct pc_collector *pc_collector_new(struct pc_label_journal *journal);
void pc_collector_free(struct pc_collector *collector);

/* NULL while there is none. */
struct pc_ring *pc_collector_ring(struct pc_collector *collector);

/* Why events that have been lost just now found no room in the ring. */
const char *pc_collector_loss_reason(const struct pc_collector *collector);

/*
 * Stores one batch, and changed labels if they are due. -EBUSY says that another process is writing
 * to the store.
 */
int pc_collector_step(struct pc_collector *collector);

/* Whether that step left records that had been there before it. */
bool pc_collector_is_behind(const struct pc_collector *collector);

/* Stores everything that the ring holds now. */
int pc_collector_drain(struct pc_collector *collector);
