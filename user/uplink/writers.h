/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Other nodes' sessions as writers. */
#pragma once

#include "uplink/uplink.h"

/*
 * Makes the @label by which this node's kernel can judge a writer that the database has @described.
 * It also leaves what the collector needs to name that writer.
 */
int pc_uplink_adopt_writer(struct pc_uplink *link, const json_t *described, struct pc_label *label);
