/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Telling systemd how the service is doing, by the protocol of sd_notify(3). */
#pragma once

#include "base/memory.h"

/* Does nothing outside a unit. */
void pc_notify(const char *format, ...) PC_PRINTF(1);

/* How often systemd wants WATCHDOG=1 at the least, in microseconds; or 0. */
uint64_t pc_notify_watchdog_period(void);
