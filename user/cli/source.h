/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Where a command that only reads gets its events: this host's store, or the files of --from. */
#pragma once

#include "session/host.h"

/* For a command's table of options. @offset is that of a pc_strings. */
#define PC_OPTION_FROM(offset)                                                      \
	{                                                                           \
		"from", 0, "FILE", PC_OPTION_LIST, offset,                          \
			"read this bundle or JSON Lines file in place of the store" \
	}

/*
 * Sets host->store, and the rest only for root on the host's own store, whose waiting events are
 * then stored. With @infer, reads from several files get their writers. -ENOENT with no store means
 * that nothing has run here yet. Close the host after a failure too.
 */
int pc_source_open(struct pc_host *host, const pc_strings *from, bool infer);
