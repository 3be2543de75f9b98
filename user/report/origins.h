/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Where the taints and foreign reads of a summary began. */
#pragma once

#include "store/store.h"

/*
 * Adds `origins` to @summary. The trail may lead through sessions that it does not cover, and
 * `consulted` has the ids of all those on it.
 */
int pc_report_add_origins(struct pc_store *store, json_t *summary);
