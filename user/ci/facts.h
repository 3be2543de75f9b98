/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a CI service says about a job, leaving out whatever the job's author could have set. */
#pragma once

#include "base/memory.h"

/* It owns its strings. Once they are read, each is plain text, and only the last may be NULL. */
struct pc_ci_facts {
	char *server; /* the host, and its port if it has one */
	char *repository, *ref, *event;
	bool fork; /* nothing shows that the code is the repository's own */
	char *name, *url, *commit, *head_commit;
};

void pc_ci_facts_clear(struct pc_ci_facts *facts);

struct pc_ci_provider {
	const char *name;
	const char *owner; /* how the name of the process that starts the job's steps begins */
	bool moves_owner;  /* it serves one job, and starts the steps with no script of ours */
	int (*read)(struct pc_ci_facts *facts);
};

extern const struct pc_ci_provider pc_ci_github, pc_ci_gitlab;

/* Reads and checks them. Clear @facts after a failure too. */
int pc_ci_facts_read(const struct pc_ci_provider *provider, struct pc_ci_facts *facts);

/* What a config's `job` rules match. */
json_t *pc_ci_facts_json(const struct pc_ci_provider *provider, const struct pc_ci_facts *facts);

/* What each event carries. */
json_t *pc_ci_facts_tags(const struct pc_ci_facts *facts);

/* Two jobs get the same group only if server, repository, ref and fork are all the same. */
char *pc_ci_facts_group(const struct pc_ci_facts *facts);

/* For providers: splits an HTTP or HTTPS address, and drops any login in it. */
int pc_ci_split_url(const char *url, char **origin, char **server, char **path);
