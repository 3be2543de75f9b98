/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The gate's other commands; main.c lists them. */
#pragma once

#include <stdbool.h>

int pc_gate_add_to_spec(const char *gate, bool is_ctrs);
int pc_gate_pause(const char *cgroup, const char *network, const char *hostname,
		  const char *resolv_conf, const char *hosts);
