/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Feature probes. Each makes a throwaway session, has a child in it do the real thing, and checks
 * what the programs saw. No event is stored.
 */
#pragma once

#include "cgroup/session_cgroup.h"

struct pc_probe {
	bool (*act)(const struct pc_session_cgroup *cg, void *context); /* runs in the child */
	uint64_t expected; /* bits of pc_counters.seen */
	const char *failure;
	int (*prepare)(const struct pc_session_cgroup *cg, void *context); /* may be NULL */
	void *context;
	struct pc_session settings;
};

int pc_probe_run(struct pc_instance *instance, struct pc_probe probe);
