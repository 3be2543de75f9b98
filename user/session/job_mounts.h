/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Read-only and private volumes for a CI job. Its steps are started by a process that cannot be
 * moved to a new mount namespace. So this needs a namespace that only one job uses at a time, such
 * as a runner's own, and the mounts have to be taken out of it again.
 *
 * The row has them as `job_mounts`: {pid, pid_started, points: {ID: PATH}}, where `pid` is a
 * process that keeps the namespace after the job.
 */
#pragma once

#include "session/session.h"

/* Sets session->job_mounts if it makes any. */
int pc_job_mounts_make(struct pc_live_session *session);

/* @mounts may be NULL. */
int pc_job_mounts_remove(const json_t *mounts);

/* The same, for the session of @row, which has been closed. */
int pc_job_mounts_remove_after(const struct pc_instance *instance,
			       const struct pc_session_row *row);
