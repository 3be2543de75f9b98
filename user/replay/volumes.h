/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a policy's volumes and secrets would have made of a job's file events. */
#pragma once

#include "policy/path_rules.h"
#include "policy/policy.h"
#include "replay/jobs.h"

struct pc_volume_patterns {
	struct pc_glob *ignore;
	pc_path_matcher paths;
};

/* It lasts from job to job, since a taint follows the work. */
struct pc_volume_judge {
	const struct pc_policy *policy;
	struct pc_store *store;
	PC_VEC(struct pc_volume_patterns) patterns; /* by volume */
	json_t *writers;			    /* {group, tainted_at} as recorded, by id */
	json_t *distrusted;			    /* ids */
	json_t *taints;	       /* when each job would have been tainted, by id */
	uint64_t taints_found; /* counts the changes to that */
};

struct pc_file_verdict {
	enum pc_response response;
	const char *why;
};

/* Clear @judge after a failure too. */
int pc_volume_judge_init(struct pc_volume_judge *judge, const struct pc_policy *policy,
			 struct pc_store *store);
void pc_volume_judge_clear(struct pc_volume_judge *judge);

bool pc_volume_judge_can_taint(const struct pc_volume_judge *judge);

/* Gives PC_RESPOND_LOG for events of other types. */
int pc_volume_judge_event(struct pc_volume_judge *judge, const struct pc_job *job,
			  const struct pc_event_row *event, const json_t *fields,
			  struct pc_file_verdict *verdict);

/* The entry in the job's policy for a volume that its `session_start` has @recorded, or NULL. */
const json_t *pc_job_volume_settings(const struct pc_job *job, const json_t *recorded);

/* Adds a gap for each thing that the policy acts on and the job's own did not watch. */
void pc_volume_judge_gaps(const struct pc_volume_judge *judge, const struct pc_job *job);
