/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Time, as nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define PC_MILLISECOND 1000000LL
#define PC_SECOND 1000000000LL
#define PC_SECONDS_A_DAY 86400L

struct pc_time_text {
	char text[48];
};

int64_t pc_clock_now(clockid_t clock);

/* How far CLOCK_TAI is ahead of UTC on this host. */
int64_t pc_clock_tai_offset(void);

void pc_clock_sleep(int64_t duration);

/* RFC 3339, in UTC, with nine decimals. */
struct pc_time_text pc_time_format(int64_t time);

/* Reads RFC 3339, a date alone (UTC), or a duration before now such as 10m. */
int pc_time_parse(const char *text, int64_t *time);
