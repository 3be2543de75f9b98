/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The parts that a session with inspected hosts has beyond others: its gateways, and their CA. */
#pragma once

#include "session/session.h"

/* Call once the policy is written to the kernel, and before it takes effect. */
int pc_inspection_install(struct pc_live_session *session, const struct pc_policy *policy);

/*
 * For a session that has @has_gateways, at least every PC_TENDING_US. Trouble is told, and tried
 * again.
 */
void pc_inspection_tend(struct pc_live_session *session);
#define PC_TENDING_US 100000

/* Call when the session's connections have ended, and before it is closed. */
void pc_inspection_end(struct pc_host *host, uint64_t session);

/* The CAs that a container in this cgroup has to trust, as PEM. It is "" if there are none. */
char *pc_inspection_certificates(const struct pc_instance *instance, const char *cgroup_path);

/* Appends NAME=stand-in for each credential of the session that begins at this cgroup. */
void pc_inspection_stand_ins(const struct pc_instance *instance, const char *cgroup_path,
			     pc_strings *variables);
