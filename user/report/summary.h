/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the events of a query come to. docs/report.md describes the object. */
#pragma once

#include "store/events.h"

/*
 * Its size is bounded whatever the events are. Its strings are already escaped for a terminal, so
 * each format has only its own syntax to guard. It leads with where the work of @subject went,
 * unless that is 0.
 */
int pc_report_summarize(struct pc_store *store, const struct pc_event_query *query,
			uint64_t subject, json_t **summary);
