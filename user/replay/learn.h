/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The smallest policy under which recorded jobs pass. */
#pragma once

#include "replay/jobs.h"

/* Gives YAML that is a valid policy, and appends to @warnings what makes it less sure. */
int pc_learn_policy(struct pc_jobs *jobs, bool request_rules, char **text, json_t *warnings);
