/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A packet program can drop but not reply, and some clients then wait a long time. So the collector
 * answers dropped DNS questions and ends refused connections. No verdict depends on it.
 */
#pragma once

#include "events/decode.h"

/* Does what the record's flags ask for, if anything, and if it can. */
void pc_courtesy_serve(const struct pc_record *record);
