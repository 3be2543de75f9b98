/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The handles that a command holds on this host's instance. */
#pragma once

#include "collector/collector.h"

struct pc_host {
	struct pc_instance *instance;
	struct pc_store *store;
	struct pc_label_journal *journal;
	struct pc_collector *collector;
	/* Set before it is opened, by one that will not fork or change views till then. */
	bool will_trace_files;
};

/*
 * Opens them and sweeps. With @create it also makes what is missing and loads the core programs;
 * without, -ENOENT means that nothing has run here yet. Close it after a failure too.
 */
int pc_host_open(struct pc_host *host, bool create);
void pc_host_close(struct pc_host *host);

/* The store alone. The instance is open by now, if there is one. */
int pc_host_open_store(struct pc_host *host, bool create);

#define __host __cleanup(pc_host_close)

/* pc_store_sources, with the names of the writers on other nodes too. */
int pc_host_list_sources(const struct pc_host *host, uint64_t session, json_t *sources);
