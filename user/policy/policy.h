/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy as it was written, with its includes and the command line's additions. */
#pragma once

#include "pc/tables.h"
#include "policy/credentials.h"
#include "policy/files.h"
#include "policy/filesystem.h"
#include "policy/rule.h"

#define PC_POLICY_RULES_MAX 250000
#define PC_POLICY_BYTES_MAX (16 << 20) /* with its includes, and what aliases stand for */
#define PC_POLICY_FILES_MAX 64
#define PC_POLICY_LIST_MAX 256 /* of resolvers, sockets, volumes or secrets */

#define PC_DEFAULT_APPROVAL_TIMEOUT 120

struct pc_approvals {
	uint64_t timeout;   /* seconds; 0 for the default */
	pc_strings decider; /* a program and its arguments */
	char *user;	    /* that it runs as, or NULL */
};

struct pc_policy {
	bool audit;
	char *group;
	pc_policy_rules rules; /* a rule's number is its index + 1 */
	pc_strings sockets;
	pc_strings upstream_ca; /* absolute paths */
	pc_addrs resolvers;
	uint16_t record_types[PC_RECORD_TYPES_MAX]; /* unused places are 0 */
	enum pc_loopback loopback;
	uint64_t dns_grace; /* seconds */
	PC_VEC(struct pc_policy_volume) volumes;
	PC_VEC(struct pc_policy_secret) secrets;
	PC_VEC(struct pc_policy_credential) credentials;
	struct pc_policy_filesystem filesystem;
	struct pc_approvals approvals;
	const char *on_alert, *on_denials; /* names of interventions, or NULL */
	uint32_t denials;
	pc_strings files;
	size_t bytes; /* read from those */
};

extern const char *const pc_loopback_names[];

/* The keys of the lists under `network`, which come before PC_LIST_TAINTED. */
extern const char *const pc_list_names[PC_LIST_TAINTED];

/* The empty policy, which allows no egress. */
struct pc_policy *pc_policy_new(void);
void pc_policy_free(struct pc_policy *policy);

static inline void pc_policy_free_at(struct pc_policy **policy)
{
	pc_policy_free(*policy);
}

#define __policy __cleanup(pc_policy_free_at)

/* Takes @rule over, also on failure. */
int pc_policy_add_rule(struct pc_policy *policy, struct pc_policy_rule *rule);

/* Takes @volume over, also on failure. */
int pc_policy_add_volume(struct pc_policy *policy, struct pc_policy_volume *volume);

/* Puts the session and all its volumes in audit mode. */
void pc_policy_audit_all(struct pc_policy *policy);

static inline bool pc_policy_audits(const struct pc_policy *policy,
				    const struct pc_policy_volume *volume)
{
	return volume->has_mode ? volume->audit : policy->audit;
}

/* Whether it has a volume that is a directory, or a secret: what needs a file back end. */
bool pc_policy_has_files(const struct pc_policy *policy);

bool pc_policy_allows_type(const struct pc_policy *policy, uint16_t type);

/* The policy in force, as a document that reads back the same. */
json_t *pc_policy_to_json(const struct pc_policy *policy);

/* Checks the name of a session, a group or a volume. */
int pc_policy_check_name(const char *text);
