/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A packet program can drop but not reply, and some clients then wait a long time. So the collector
 * answers dropped DNS questions and ends refused connections. Likewise a program can kill only the
 * current process, and the collector ends the rest of its session. No verdict depends on it.
 */
#pragma once

#include "events/decode.h"
#include "loader/instance.h"

/* Does what the record's flags ask for, if anything, and if it can. */
void pc_courtesy_serve(struct pc_instance *instance, const struct pc_record *record);
