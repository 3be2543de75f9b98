/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What an event gains from those stored before it: writers' names, causes, and findings. */
#pragma once

#include "collector/session_cache.h"
#include "store/events.h"

/* Adds to @fields, and may make @row an alert. */
int pc_annotate(struct pc_store *store, struct pc_session_cache *cache,
		const struct pc_event *event, struct pc_event_row *row, pc_buffer *fields);
