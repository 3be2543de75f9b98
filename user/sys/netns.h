/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Network namespaces, which the kernel side knows by their cookies. */
#pragma once

#include "base/address.h"
#include "sys/process.h"

/* These act in the namespace of process @pid, or with 0, in the caller's. -ESRCH: it has ended. */
typedef int pc_netns_visitor(void *context);

int pc_netns_visit(pid_t pid, pc_netns_visitor *visit, void *context);
int pc_netns_socket_beside(pid_t pid, int family, int type, int protocol);
int pc_netns_cookie(pid_t pid, uint64_t *cookie);
int pc_netns_addresses(pid_t pid, pc_addrs *addresses); /* appends all but loopback's */

/* Appends one process for each namespace that those in and below a cgroup are in. */
void pc_netns_sample(const char *cgroup_path, pc_pids *samples);

/* Returns a socket in the namespace @cookie, which is the caller's or that of process @pid. */
int pc_netns_socket(uint64_t cookie, pid_t pid, int family, int type, int protocol);
