// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/progress.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/output.h"
#include "base/text.h"

#define QUIET_FOR PC_SECOND
#define ON_TERMINAL (200 * PC_MILLISECOND)
#define IN_LOG (5 * PC_SECOND)
#define ERASE_LINE "\033[K"

struct pc_progress pc_progress_begin(const char *what)
{
	return (struct pc_progress){ what, pc_clock_now(CLOCK_MONOTONIC_COARSE) + QUIET_FOR };
}

void pc_progress_step(struct pc_progress *progress, uint64_t events, double part)
{
	int64_t now = pc_clock_now(CLOCK_MONOTONIC_COARSE);
	__free char *what = NULL, *share = NULL, *line = NULL;

	if (now < progress->due)
		return;
	what = pc_text_escape(progress->what, strlen(progress->what));
	share = part < 0 ? pc_strdup("") : pc_format(", %.0f%%", 100 * part);
	progress->shown = isatty(STDERR_FILENO);
	progress->due = now + (progress->shown ? ON_TERMINAL : IN_LOG);
	line = pc_format("portcullis: %s: %" PRIu64 " events%s%s", what, events, share,
			 progress->shown ? "\r" : "\n");
	pc_output_write(STDERR_FILENO, line, strlen(line));
}

void pc_progress_end(struct pc_progress *progress)
{
	if (progress->shown)
		pc_output_write(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
	progress->shown = false;
}
