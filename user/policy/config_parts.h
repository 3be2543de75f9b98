/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the files that read, apply and save a config share. */
#pragma once

#include "policy/config.h"

struct pc_config_choice {
	char *name;
	struct pc_policy *policy;
};

struct pc_config_rule {
	/* Selectors, or NULL. The last two are objects of patterns. */
	char *cgroup, *namespace;
	json_t *tags, *job;

	struct pc_policy *policy; /* NULL if it exempts, or is only for pods that choose */
	PC_VEC(struct pc_config_choice) choices;
	char *group;
	bool exempt, fail_on_deny, fail_on_taint;
};

struct pc_config {
	char *path;
	bool is_read;
	PC_VEC(struct pc_config_rule) rules;
	struct pc_policy *fallback; /* `default`, or NULL */
	struct pc_policy *shared; /* holds `volumes`, which its policies have been given; or NULL */
	bool fail_on_deny, fail_on_taint;
	struct pc_agent_settings agent;
	struct {
		size_t policies, rules, bytes;
	} total; /* a file counts each time that it is named */
};
