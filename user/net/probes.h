/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Whether the network programs work. No packet leaves a probe's own network namespace. */
#pragma once

#include "loader/instance.h"

int pc_probe_connect(struct pc_instance *instance);
int pc_probe_dns(struct pc_instance *instance);
int pc_probe_server_name(struct pc_instance *instance);

/* Whether the kernel can end a connection from outside. */
int pc_probe_reset(struct pc_instance *instance);
