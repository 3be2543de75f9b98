// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/source.h"

#include "forensics/bundle.h"
#include "store/import.h"

int pc_source_open(struct pc_host *host, const pc_strings *from, bool infer)
{
	int result;

	if (from && from->len) {
		result = pc_bundle_read(from, &host->store);
		PC_TRY(result == -ENOENT ? -EINVAL : result);
		return infer ? pc_store_infer_writers(host->store) : 0;
	}
	result = geteuid() ? pc_store_open_read_only(pc_instance_state_dir(), &host->store) :
			     pc_host_open(host, false);
	/* A store that has been copied here, or only been set up, has no instance around it. */
	if (result == -ENOENT && !geteuid() && !host->instance)
		result = pc_store_open(pc_instance_state_dir(), false, &host->store);
	if (result == -ENOENT)
		return pc_fail(ENOENT, "nothing has run here yet; %s has no store",
			       pc_instance_state_dir());
	PC_TRY(result);
	if (host->collector && pc_collector_drain(host->collector))
		pc_say("warning: the newest events are missing: %s", pc_error_message());
	return 0;
}
