/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What records in the ring buffer ask of user space. A packet program can drop but not reply, so
 * dropped DNS questions are answered here and refused connections ended. Likewise a program can
 * neither freeze a session nor kill all of it.
 *
 * This reads the ring ahead of the collector, with a position of its own that all processes share.
 * So it takes no lock, and waits neither for the store nor behind a backlog.
 */
#pragma once

#include "loader/ring.h"
#include "pc/tables.h"

struct pc_requests {
	const struct pc_instance *instance;
	struct pc_ring *ring;
	volatile struct pc_ring_progress *progress;
	struct pc_ring_progress
		own_progress; /* stands in for it under an earlier version's programs */
};

/* Borrows @instance. Clear it after a failure too. */
int pc_requests_open(struct pc_requests *requests, const struct pc_instance *instance);
void pc_requests_clear(struct pc_requests *requests);

/*
 * Does what is asked, up to the ring's end. Hold no lock: the caller may be in a session to freeze.
 */
void pc_requests_serve(struct pc_requests *requests);

/* Whether a request waits. */
bool pc_requests_are_waiting(struct pc_requests *requests);
