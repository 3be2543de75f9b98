/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A host's config: which policy a cgroup, a container or a job gets, and the agent's settings. */
#pragma once

#include "policy/policy.h"

#define PC_DEFAULT_CONFIG "/etc/portcullis/agent.yaml"

struct pc_config;

/* Reads the file and every policy that it names. Errors begin with FILE:LINE:COLUMN. */
int pc_config_load(const char *path, struct pc_config **config);

/*
 * The same, but where the file is bad and the agent of @state_dir has accepted an earlier form of
 * it, this warns and gives that one.
 */
int pc_config_load_last_good(const char *path, const char *state_dir, struct pc_config **config);
void pc_config_free(struct pc_config *config);

static inline void pc_config_free_at(struct pc_config **config)
{
	pc_config_free(*config);
}

#define __config __cleanup(pc_config_free_at)

struct pc_choice {
	struct pc_policy *policy; /* the caller's to free; NULL if the rule is `exempt` */
	bool fail_on_deny;
};

/*
 * Applies the first rule that matches, or else the default; with neither it fails. @facts has any
 * of `cgroup`, a path from the hierarchy's root; `labels`, a container's; and `job`. The last two
 * are objects of strings. A rule's `group` replaces the policy's.
 */
int pc_config_choose(const struct pc_config *config, const json_t *facts, struct pc_choice *choice);

/*
 * What a session that a config chose for keeps among its details, so that `reload --config` can
 * choose again: `config`, the file's absolute path, and `facts`.
 */
json_t *pc_config_details(const struct pc_config *config, const json_t *facts);
