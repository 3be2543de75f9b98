/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A store whose events lie elsewhere. It is a scratch store in which another module has put virtual
 * tables in the place of the real ones, and whose scans are that module's. So every query of the
 * store works on it as it is.
 */
#pragma once

#include "store/scan.h"

/* The calls are those of scan.h. */
struct pc_remote {
	void *(*scan_new)(struct pc_remote *remote, const struct pc_scan_filter *filter);
	int (*scan_next)(void *scan, const struct pc_block_event **event);
	int (*scan_go_to)(void *scan, int64_t id, const struct pc_block_event **event);
	void (*scan_free)(void *scan);
	void (*free)(struct pc_remote *remote);
	int64_t cursor;
};
