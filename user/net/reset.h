/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Ending TCP connections from outside, through sock_diag. The process gets ECONNABORTED. */
#pragma once

#include "cgroup/session_cgroup.h"
#include "pc/event.h"
#include "sys/cgroup.h"

/* Ends the connection that an event is about. */
int pc_reset_connection(const struct pc_event *event);

/* Ends those in this network namespace that were made in one of @cgroups. */
int pc_reset_cgroups(const pc_cgroup_ids *cgroups);

/* Ends those of an attached session that may hold denied data, wherever it has a process. */
int pc_reset_refused(const struct pc_session_cgroup *cg);
