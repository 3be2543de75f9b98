/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Feature probes. Each makes a throwaway session, has a child in it do the real thing, and checks
 * what the programs saw. No packet leaves the child's own network namespace, and no event is
 * stored.
 */
#pragma once

#include "loader/instance.h"

int pc_probe_connect(struct pc_instance *instance);
int pc_probe_dns(struct pc_instance *instance);
int pc_probe_server_name(struct pc_instance *instance);
int pc_probe_guard(struct pc_instance *instance);
int pc_probe_file_hooks(struct pc_instance *instance);
int pc_probe_file_fsnotify(struct pc_instance *instance);

/* Whether the kernel can end a connection from outside. */
int pc_probe_reset(struct pc_instance *instance);
