// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/host.h"

#include "files/backend.h"
#include "files/label_backup.h"
#include "fleet/node_state.h"
#include "loader/load.h"
#include "session/sweep.h"
#include "store/lineage.h"

int pc_host_open_store(struct pc_host *host, bool create)
{
	const char *state = host->instance ? host->instance->state_dir : pc_instance_state_dir();

	if (host->instance && pc_instance_is_busy(host->instance) &&
	    pc_store_open_in_use(state, &host->store) == -ENOTSUP)
		return -ENOTSUP;
	/*
	 * If there are pins, there has been a store, and what the kernel knows goes into a new one.
	 */
	create |= host->instance && host->instance->pins >= 0;
	return host->store ? 0 : pc_store_open(state, create, &host->store);
}

static void back_up_labels(struct pc_host *host)
{
	if (pc_label_backup_is_missing(host->instance, host->store) &&
	    !pc_store_begin(host->store, false))
		pc_store_end(host->store,
			     pc_label_journal_catch_up(host->journal) ?:
				     pc_label_backup_save(host->instance, host->store));
}

int pc_host_open(struct pc_host *host, bool create)
{
	PC_TRY(pc_instance_open(create, &host->instance));
	PC_TRY(pc_host_open_store(host, create));
	host->journal = pc_label_journal_new(host->instance, host->store);
	host->collector = pc_collector_new(host->journal);
	back_up_labels(host);
	if (!create) {
		pc_sweep(host);
		return 0;
	}
	pc_sweep_before_start(host);
	if (host->will_trace_files)
		pc_backend_load_ahead(host->instance);
	return pc_prog_group_load(host->instance, PC_PROGS_CORE, NULL);
}

void pc_host_close(struct pc_host *host)
{
	pc_collector_free(host->collector);
	pc_label_journal_free(host->journal);
	pc_store_free(host->store);
	pc_instance_free(host->instance);
	*host = (struct pc_host){ 0 };
}

int pc_host_list_sources(const struct pc_host *host, uint64_t session, json_t *sources)
{
	json_t *source;
	size_t i;

	PC_TRY(pc_store_sources(host->store, session, sources));
	json_array_foreach(sources, i, source) {
		json_auto_t *writer = NULL;

		if (!pc_json_has(source, "writer"))
			writer = pc_node_state_get_writer(host->instance->state_dir,
							  pc_json_id(source, "writer_id"));
		if (writer)
			json_object_set(source, "writer", json_object_get(writer, "name"));
	}
	return 0;
}
