// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/clock.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

int64_t pc_clock_now(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * PC_SECOND + now.tv_nsec;
}

int64_t pc_clock_tai_offset(void)
{
	int64_t utc = pc_clock_now(CLOCK_REALTIME);

	/* The offset is whole seconds, and UTC was read first. */
	return (pc_clock_now(CLOCK_TAI) - utc) / PC_SECOND * PC_SECOND;
}

void pc_clock_sleep(int64_t duration)
{
	nanosleep(&(struct timespec){ duration / PC_SECOND, duration % PC_SECOND }, NULL);
}

/* Events come many to a second, so all but the decimals are kept from the last call. */
struct pc_time_text pc_time_format(int64_t time)
{
	static struct pc_time_text last;
	static time_t last_seconds;
	static size_t len;
	time_t seconds = time / PC_SECOND;
	int64_t decimals = llabs(time % PC_SECOND);

	if (!len || seconds != last_seconds)
		len = strftime(last.text, sizeof(last.text), "%FT%T.000000000Z",
			       gmtime_r(&seconds, &(struct tm){ 0 }));
	last_seconds = seconds;
	for (size_t at = len - 2; last.text[at] != '.'; at--, decimals /= 10)
		last.text[at] = (char)('0' + decimals % 10);
	return last;
}

static const char *parse_fraction(const char *at, int64_t *nanoseconds)
{
	if (*at != '.')
		return at;
	for (int64_t place = PC_SECOND / 10; isdigit((uint8_t) * ++at); place /= 10)
		*nanoseconds += (*at - '0') * place;
	return at;
}

static bool parse_date(const char *text, int64_t *time)
{
	struct tm parts = { 0 };
	const char *at = strptime(text, "%Y-%m-%d", &parts);
	int64_t fraction = 0, seconds;

	if (at && *at) {
		at = strchr("Tt ", *at) ? strptime(at + 1, "%H:%M:%S", &parts) : NULL;
		at = at ? strptime(parse_fraction(at, &fraction), "%z", &parts) : NULL;
	}
	if (!at || *at)
		return false;
	seconds = -parts.tm_gmtoff;
	seconds += timegm(&parts);
	if (seconds < 0)
		*time = 0;
	else
		*time = seconds < INT64_MAX / PC_SECOND ? seconds * PC_SECOND + fraction :
							  INT64_MAX;
	return true;
}

int pc_time_parse(const char *text, int64_t *time)
{
	uint64_t seconds;

	if (parse_date(text, time))
		return 0;
	if (pc_text_duration(text, &seconds))
		return pc_fail(
			EINVAL,
			"'%.80s' is not a time; write one like 10m, 2h or 2030-01-31T12:00:00Z",
			text);
	*time = pc_clock_now(CLOCK_REALTIME) - (int64_t)seconds * PC_SECOND;
	return 0;
}
