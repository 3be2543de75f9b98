/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Connecting to the server. The client believes that it has connected already, and will not try its
 * name's other addresses, so the gateway does. Without that, a name that has an IPv6 address would
 * fail on a machine with no route for it.
 */
#pragma once

#include <event2/event.h>

#include "base/address.h"

/* @fd is connected, or else -errno with a message. */
typedef void pc_dial_done(int fd, void *context);

struct pc_dial;

/* @done is called later, and once, unless the dial is freed first. @name may be empty. */
struct pc_dial *pc_dial_new(struct event_base *loop, const struct pc_endpoint *peer,
			    const struct pc_name *name, pc_dial_done *done, void *context);
void pc_dial_free(struct pc_dial *dial);
