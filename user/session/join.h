/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Making a container part of a session that is running. */
#pragma once

#include "base/address.h"
#include "base/json.h"
#include "cgroup/members.h"
#include "session/host.h"
#include "sys/mount_view.h"

struct pc_published_port {
	struct pc_addr addr; /* all zeros for every address of the host */
	uint16_t port;
	bool is_udp;
};

struct pc_joining_container {
	struct pc_mount_view view;
	char *cgroup;
	json_t *tags;	  /* what its `container` event tells */
	pc_strings names; /* that others on its network know it by */
	PC_VEC(struct pc_published_port) ports;
	bool is_privileged, has_raw_sockets;
	enum pc_membership membership;
};

/*
 * Puts its cgroup under the session's policy, unless it is, and tells the kernel of its network. It
 * can be repeated once the engine has set more of that up.
 */
int pc_join(struct pc_host *host, uint64_t session, const struct pc_joining_container *container);

void pc_joining_container_clear(struct pc_joining_container *container);

/* Marks a pod's session as escapable, and records the container that makes it so. */
int pc_join_privileged(struct pc_host *host, uint64_t session, const char *name,
		       const char *cgroup);

/* Tells a pod's session that process @sandbox is its sandbox now, and so has its network. */
int pc_join_sandbox(struct pc_host *host, uint64_t session, pid_t sandbox);
