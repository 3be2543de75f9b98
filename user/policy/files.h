/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy's volumes and secrets, and its responses. */
#pragma once

#include "pc/event.h"
#include "pc/volume.h"
#include "policy/rule.h"

#define PC_DEFAULT_PRIVATE_SIZE (1ULL << 30)
#define PC_FORK_SUFFIX ":fork" /* of the group of a job that runs a fork's code */
#define PC_TRUST_NOBODY "nobody"
#define PC_NO_EXEC_ACTION "none"

enum pc_write {
	PC_WRITE_ALLOW,
	PC_WRITE_DENY,
	PC_WRITE_PRIVATE,
};

enum pc_access_key {
	PC_ACCESS_WRITE = 1 << 0,
	PC_ACCESS_FOREIGN = 1 << 1,
	PC_ACCESS_TRUST = 1 << 2,
	PC_ACCESS_EXEC = 1 << 3,
};

/* The settings of a volume that a rule under `paths` can replace. */
struct pc_access {
	unsigned int stated; /* of pc_access_key */
	enum pc_write write;
	enum pc_response foreign, exec;
	bool has_exec;
	bool trusts_nobody;
	pc_strings trust;
};

struct pc_path_rule {
	pc_strings match;
	struct pc_access access;
};

/* How a server's requests name what it stores. */
enum pc_layout {
	PC_LAYOUT_PATH,
	PC_LAYOUT_NPM,
	PC_LAYOUT_OCI,
};

struct pc_policy_volume {
	char *path;	    /* or a URL */
	char *name;	    /* NULL: it goes by its path */
	const char *preset; /* what that has is in the other fields already */
	struct pc_access access;
	PC_VEC(struct pc_path_rule) paths;
	uint64_t private_size; /* 0: the default */
	bool has_unknown, unknown_is_foreign;
	bool has_mode, audit;
	pc_strings ignore, expect;
	enum pc_layout layout;
	pc_strings pull_through;
	struct pc_origin origin;
};

struct pc_policy_secret {
	char *path;
	enum pc_response read;
	struct pc_origin origin;
};

/* These end with NULL. */
extern const char *const pc_response_names[];
extern const char *const pc_write_names[];
extern const char *const pc_layout_names[];
extern const char *const pc_intervention_names[];
extern const char *const pc_mode_names[]; /* by whether it is audit */

void pc_path_rule_clear(struct pc_path_rule *rule);
void pc_policy_volume_clear(struct pc_policy_volume *volume);

bool pc_volume_is_url(const struct pc_policy_volume *volume);

/* What applies under path rule @number, from 1; with 0, elsewhere. It borrows from @volume. */
struct pc_access pc_volume_access(const struct pc_policy_volume *volume, size_t number);

/* The strongest of each setting in any part of the volume. It trusts no other group. */
struct pc_access pc_volume_strictest(const struct pc_policy_volume *volume);

/* Whether a session of @own_group trusts one of @group. Either may be "" for none. */
bool pc_access_trusts(const struct pc_access *access, const char *own_group, const char *group);

/* Whether an entry of `trust` stands for more groups than the one of that very name. */
bool pc_trust_is_pattern(const char *entry);
bool pc_trust_matches(const char *entry, const char *group);

/* Leaves out what is the default. */
json_t *pc_policy_volume_to_json(const struct pc_policy_volume *volume);

/*
 * The pattern in a path of the form pv:PATTERN, which stands for a pod's persistent volumes; or
 * NULL.
 */
const char *pc_policy_persistent_volumes(const char *path);
