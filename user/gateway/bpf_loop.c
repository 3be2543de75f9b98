// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The one helper that the kernel's parsers call, for where they run in a process. */
#include "parse/client.h"

/* The steps take their own types of context, which the sanitizers would object to. */
__attribute__((no_sanitize("undefined"))) long bpf_loop(__u32 count, void *step, void *context,
							__u64 flags)
{
	long (*call)(__u32, void *) = step;
	__u32 done = 0;

	while (done < count && call(done++, context) == PC_NEXT)
		continue;
	return done;
}
