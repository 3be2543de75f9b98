/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the files that read the keys of a policy or a config share. */
#pragma once

#include <sys/types.h>

#include "policy/policy.h"
#include "policy/schema.h"

struct pc_reader {
	struct pc_config *config; /* one or the other */
	struct pc_policy *policy;
	size_t bytes;
	struct {
		dev_t dev;
		ino_t ino;
		bool open;
	} files[PC_POLICY_FILES_MAX]; /* beside policy->files */
	unsigned int include_depth;

	/* The entry being read. */
	struct pc_policy_rule rule;
	struct pc_policy_volume volume;
	struct pc_path_rule path_rule;
	struct pc_access *access; /* of one of those two */
	const char *preset_text;
	enum pc_response response;
	const char *path, *name;
	size_t type_count;
};

int pc_read_map(struct pc_reader *reader, const struct pc_yaml *map, const struct pc_key *keys,
		const char *what);

/* Fails if a list of @len items can take no more. */
int pc_read_check_room(const struct pc_yaml *value, size_t len);

/* Fails unless the gateway could read what @rule covers. */
int pc_read_check_inspectable(const struct pc_yaml *value, const struct pc_policy_rule *rule);

/* Appends a place; see policy/filesystem.h. */
int pc_read_place(const struct pc_yaml *value, pc_strings *places);

/* The path that a scalar names, which is relative to the file that it stands in. */
char *pc_read_named_file(const struct pc_yaml *value);

/* Reads a policy that is part of another document. */
int pc_read_inline_policy(const struct pc_yaml *map, struct pc_policy **policy);

/* These two leave the text in the reader's `path` and `name`. */
pc_read_fn pc_read_path, pc_read_name;

pc_read_fn pc_read_version, pc_read_allow, pc_read_network, pc_read_tainted, pc_read_volume,
	pc_read_secret, pc_read_respond, pc_read_http, pc_read_upstream_ca, pc_read_credential,
	pc_read_filesystem, pc_read_approvals;
