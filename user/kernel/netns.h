/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Network namespaces, which the kernel side knows by their cookies. */
#pragma once

#include "base/memory.h"

/* The caller's own. */
int pc_netns_cookie(uint64_t *cookie);

/* Returns a socket in the namespace @cookie, which is the caller's or that of process @pid. */
int pc_netns_socket(uint64_t cookie, pid_t pid, int family, int type, int protocol);
