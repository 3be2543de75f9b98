/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A host's config: which policy a cgroup, a container or a job gets, and the agent's settings. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

#define PC_DEFAULT_CONFIG "/etc/portcullis/agent.yaml"
#define PC_POLICY_TAG "portcullis/policy"

struct pc_config;

typedef void pc_policy_checker(const struct pc_policy *policy, pc_strings *warnings);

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
	bool fail_on_deny, fail_on_taint;
};

/*
 * Applies the first rule that matches, or else the default; with neither it fails. @facts has any
 * of `cgroup`, a path from the hierarchy's root; `labels`, a container's or a run's; and `job`. The
 * last two are objects of strings. A rule's `group` replaces the policy's.
 *
 * A pod has a `namespace` too. It needs no rule, may ask for one of a rule's `choices`, and has its
 * namespace's group where nothing else gives one.
 */
int pc_config_choose(const struct pc_config *config, const json_t *facts, struct pc_choice *choice);

/*
 * What a session that a config chose for keeps among its details, so that `reload --config` can
 * choose again: `config`, the file's absolute path, and `facts`.
 */
json_t *pc_config_details(const struct pc_config *config, const json_t *facts);

/* The config of an agent that has no file at @path: no rules, and every setting at its default. */
struct pc_config *pc_config_new(const char *path);

/* Whether it comes from a file, and not from pc_config_new alone. */
bool pc_config_is_read(const struct pc_config *config);

/* Like pc_config_load, for text in memory that ends with a NUL. */
int pc_config_parse(const char *path, const char *text, size_t len, struct pc_config **config);

/* Absolute. A link at its end is not followed, so that pointing it elsewhere is an edit. */
const char *pc_config_path(const struct pc_config *config);

/*
 * Appends a line for each doubt about its policies, and each file that others than root control.
 * @more, which may be NULL, adds its own for each policy.
 */
void pc_config_warnings(const struct pc_config *config, pc_policy_checker *more,
			pc_strings *warnings);

/* Whether it can choose a policy that passes @test. */
bool pc_config_has_policy(const struct pc_config *config, bool (*test)(const struct pc_policy *));

/* The whole config with its policies inlined, as text that reads back the same. */
char *pc_config_dump(const struct pc_config *config);

/* Keeps it for pc_config_load_last_good. After a failure, no earlier form is left either. */
int pc_config_save(const struct pc_config *config, const char *state_dir);

struct pc_agent_settings {
	char *events; /* an absolute path, "-" for standard output, or NULL for none */
	char *fleet;  /* a URI, or NULL */
	bool listens;
	struct pc_endpoint address;
};

const struct pc_agent_settings *pc_config_agent(const struct pc_config *config);

/* Whether the URI of its fleet has one. */
bool pc_config_has_password(const struct pc_config *config);

/* Appends the patterns of the rules that give a policy by the cgroup alone. */
void pc_config_cgroup_patterns(const struct pc_config *config, pc_strings *patterns);

/* Whether the first rule that matches @cgroup, a path from the hierarchy's root, is one of them. */
bool pc_config_claims_cgroup(const struct pc_config *config, const char *cgroup);
