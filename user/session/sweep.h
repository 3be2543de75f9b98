/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Clearing up after owners that were killed. */
#pragma once

#include "session/host.h"

/*
 * Ends each session whose owner and command are both gone, and removes what ended ones have left in
 * the kernel. A session whose command still runs stays under its policy. Failures are only told.
 */
void pc_sweep(struct pc_host *host);
