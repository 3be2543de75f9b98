/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What one session wrote, who took that, and what they did next. */
#pragma once

#include "store/store.h"

/* Sets the `reach` of @summary and fills its `reached`, if any session took @session's work. */
int pc_report_add_reach(struct pc_store *store, uint64_t session, json_t *summary);
