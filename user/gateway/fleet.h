/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The labels of other nodes, by way of the agent.
 *
 * A gateway can connect to no unix socket. So it writes its key to the agent's FIFO, and the agent
 * connects to it. The gateway then sends a line of JSON and waits for one, while its other
 * connections wait too:
 *
 *     {"reads": [{path, lists, since}, ...]}
 *         {"found": [{writers, replaced, changed, whole, made, has_names}, ...]}
 *     {"change": {step, path, ...}}
 *         {"found": null}
 *
 * Either may get {"failure": TEXT} instead. Times are CLOCK_TAI, and fleet/sql/labels.sql explains
 * the rest.
 */
#pragma once

#include "gateway/volumes.h"

/* Whether the node is in a fleet at this moment. */
bool pc_gateway_is_in_fleet(void);

/* @step is begin, taint, fail or finish. Fails with -ENOTCONN. */
int pc_gateway_fleet_change(const struct pc_volume_use *use, const char *step);

/* Completes the kernel's request of each read among @uses, with one question for all. */
void pc_gateway_fleet_read(struct pc_volume_uses *uses);
