/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Unix sockets of daemons outside the session. A resolver daemon, D-Bus or a container engine would
 * act for the session with none of its limits, and so might any other, so all are closed but a few.
 */
#pragma once

#include "kernel/enclosure.h"

/* Tells the kernel which sockets stay open, @wanted among them, and lists the others in @closed. */
int pc_helpers_sort(const pc_strings *wanted, const struct pc_enclosure *enclosure,
		    pc_strings *closed);
