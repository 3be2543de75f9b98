/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Finding the cgroups that a config's rules name, as they appear, and having them attached. */
#pragma once

#include "policy/config.h"
#include "sys/command_queue.h"

struct pc_cgroup_watch;

/* Borrows both. */
int pc_cgroup_watch_new(struct event_base *loop, struct pc_command_queue *commands,
			struct pc_cgroup_watch **watch);
void pc_cgroup_watch_free(struct pc_cgroup_watch *watch);

/*
 * Borrows @config until the next call, and looks at once. A cgroup that was detached is taken
 * again.
 */
void pc_cgroup_watch_use(struct pc_cgroup_watch *watch, const struct pc_config *config);

/* Tries again what has failed. */
void pc_cgroup_watch_retry(struct pc_cgroup_watch *watch);

/* How many cgroups should be under a policy and could not be attached. */
size_t pc_cgroup_watch_failures(const struct pc_cgroup_watch *watch);
