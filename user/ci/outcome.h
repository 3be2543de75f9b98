/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a job has done so far, and whether that fails it. */
#pragma once

#include "session/host.h"
#include "store/sessions.h"

struct pc_ci_outcome {
	const struct pc_session_row *row;
	json_t *summary;      /* as `report` has it */
	bool has_losses;      /* a denial or a taint may be missing from it */
	bool fails_for_taint; /* that is what `failure` says */
	const char *failure;  /* why the job fails, or NULL */
	char *suggested;      /* a policy, or NULL */
};

/* Borrows @row. Clear @outcome after a failure too. */
int pc_ci_outcome_read(struct pc_ci_outcome *outcome, struct pc_host *host,
		       const struct pc_session_row *row);

/* Drafts `suggested` if the job is in audit mode. */
int pc_ci_outcome_suggest(struct pc_ci_outcome *outcome, struct pc_store *store);

void pc_ci_outcome_clear(struct pc_ci_outcome *outcome);

#define __ci_outcome __cleanup(pc_ci_outcome_clear)

/* apt and the scripts of packages try these, and do without. So refusing one fails no job. */
bool pc_ci_is_systemd_socket(const char *path);
