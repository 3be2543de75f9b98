/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Putting the job that calls us under a policy. */
#pragma once

#include "ci/facts.h"

struct pc_ci_request {
	const char *config, *policy; /* at most one */
	const char *policy_root; /* the policy and its includes must lie below it; may be NULL */
	bool audit, fail_on_deny, fail_on_taint, lock_down;
	pc_strings may_mount;  /* directories that a locked-down job's containers may */
	pc_strings containers; /* the ids of their first processes */
	const char *mounts_of; /* a process's id; may be NULL */
};

/*
 * Sets @id to the new session's, or leaves it at 0 if the config exempts the job.
 *
 * Where a failure would not stop the job, the job gets a session that allows nothing. Then @id is
 * set although this fails.
 */
int pc_ci_start(const struct pc_ci_provider *provider, const struct pc_ci_request *request,
		uint64_t *id);
