/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy's volumes that lie behind a URL. To labels, each server is a filesystem. */
#pragma once

#include "files/label_journal.h"
#include "policy/policy.h"
#include "policy/url.h"

struct pc_url_root {
	const struct pc_policy_volume *volume;
	uint32_t number; /* these follow the numbers of the directories and the secrets */
	struct pc_traced_fs server;
};

typedef PC_VEC(struct pc_url_root) pc_url_roots;

static inline const char *pc_url_root_name(const struct pc_url_root *root)
{
	return root->volume->name ?: root->volume->path;
}

/* Appends those of @policy, and borrows from it. @taken is how many numbers are in use. */
void pc_url_roots_list(pc_url_roots *roots, const struct pc_policy *policy, uint32_t taken);

/* Numbers a URL's server, and has its labels in the kernel. Sets @has_gap if some are lost. */
int pc_url_server_open(struct pc_label_journal *journal, const char *text,
		       struct pc_traced_fs *server, bool *has_gap);

/* Frees the entries of what no session has left anything in. */
int pc_url_server_prune(struct pc_label_journal *journal, uint32_t server, bool is_full);

/* Appends what pc_roots_to_json and pc_filesystems_to_json have for directories. */
void pc_url_roots_describe(const pc_url_roots *roots, json_t *described, json_t *filesystems);
