/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Drives one phase of a real connection over pairs of sockets. The fuzzer takes the place of
 * exchange.c: it refuses the requests whose path has a `!`, and the answers with status 410.
 *
 * The input is steps, with a `~` between them. The first byte of each says what it does:
 *
 *     c, s   the client or the server sends the rest of the step
 *     C, S   it shuts its side
 *     t      the time that the phase has allowed is up
 */
#pragma once

#include "gateway/connection.h"

struct pc_fuzzed {
	struct evbuffer *allowed; /* the paths of the requests that were, each with a NUL */
	struct evbuffer *arrived; /* all that the server has got */
};

/* Aborts if the connection outlives both of its peers. The result is good until the next call. */
const struct pc_fuzzed *pc_fuzz_phase(const struct pc_phase *phase, const uint8_t *steps,
				      size_t size);

/* Takes the next path from `allowed`, which has to have one, and returns whether it is @path. */
bool pc_fuzz_take_allowed(const void *path, size_t len);
