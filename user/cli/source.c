// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/source.h"

#include "fleet/node_state.h"
#include "fleet/record.h"
#include "forensics/bundle.h"
#include "policy/config.h"
#include "store/import.h"

int pc_source_find_fleet(enum pc_fleet_use use, struct pc_fleet **fleet)
{
	const char *uri = getenv(PC_FLEET_VARIABLE);
	__config struct pc_config *config = NULL;

	if (uri && *uri)
		return pc_fleet_new(uri, use, fleet);
	if (!access(PC_DEFAULT_CONFIG, R_OK) && pc_config_load(PC_DEFAULT_CONFIG, &config))
		return pc_context(-EINVAL, PC_FLEET_VARIABLE " is not set, and the config is bad");
	if (!config || !pc_config_agent(config)->fleet)
		return pc_fail(
			EINVAL,
			"set " PC_FLEET_VARIABLE
			" to the URI of the fleet's database, such as postgresql://USER@db.example.com/portcullis");
	return pc_fleet_new(pc_config_agent(config)->fleet, use, fleet);
}

int pc_source_open_fleet(struct pc_host *host, enum pc_fleet_use use, bool infer)
{
	struct pc_fleet *fleet = NULL;

	PC_TRY(pc_source_find_fleet(use, &fleet));
	return pc_fleet_record_open(fleet, infer, &host->store);
}

int pc_source_open(struct pc_host *host, const struct pc_source *source, bool infer)
{
	int result;

	if (source->fleet && source->from.len)
		return pc_fail(EINVAL, "give either --fleet or --from");
	if (source->fleet)
		return pc_source_open_fleet(host, PC_FLEET_READS, infer);
	if (source->from.len) {
		result = pc_bundle_read(&source->from, &host->store);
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
