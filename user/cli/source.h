/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Where a command that only reads gets its events: this host's store, the files of --from, or a
 * fleet.
 */
#pragma once

#include "fleet/connection.h"
#include "session/host.h"

struct pc_source {
	pc_strings from;
	bool fleet;
};

/* For a command's table of options. @offset is that of a pc_source. */
#define PC_SOURCE_OPTIONS(offset)                                                               \
	{ "from",                                                                               \
	  0,                                                                                    \
	  "FILE",                                                                               \
	  PC_OPTION_LIST,                                                                       \
	  (offset) + offsetof(struct pc_source, from),                                          \
	  "read this bundle or JSON Lines file in place of the store" },                        \
	{                                                                                       \
		"fleet", 0, NULL, PC_OPTION_FLAG, (offset) + offsetof(struct pc_source, fleet), \
			"read the record of all nodes in place of the store"                    \
	}

/*
 * Sets host->store, and the rest only for root on the host's own store, whose waiting events are
 * then stored. With @infer, reads get their writers on other nodes. -ENOENT with no store means
 * that nothing has run here yet. Close the host after a failure too.
 */
int pc_source_open(struct pc_host *host, const struct pc_source *source, bool infer);

/* By the URI in the environment, or else in the agent's config. */
int pc_source_find_fleet(enum pc_fleet_use use, struct pc_fleet **fleet);

/* Sets host->store to the fleet's record. */
int pc_source_open_fleet(struct pc_host *host, enum pc_fleet_use use, bool infer);
