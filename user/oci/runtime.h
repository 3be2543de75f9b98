/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Standing in for runc where an engine has no way to configure hooks. The hook goes into the bundle
 * when a container is made, and is run again before it starts, as Docker 28 sets up its network
 * between the two.
 */
#pragma once

#include "oci/hook.h"

/* @argv is the real runtime's command line. Returns only on failure. */
int pc_runtime_wrap(const struct pc_hook_options *options, char **argv);
