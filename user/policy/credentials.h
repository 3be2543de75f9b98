/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A policy's `credentials`: where each value comes from, and where it may be put in. */
#pragma once

#include "base/json.h"
#include "policy/rule.h"

#define PC_CREDENTIALS_MAX 32

struct pc_policy_credential {
	char *env;   /* also its name */
	char *from;  /* an absolute path, or one that begins with ~; NULL for the variable */
	char *match; /* a regular expression whose group is the value in there, or NULL */
	pc_policy_rules hosts;
	pc_strings headers; /* in lower case */
	pc_strings files;   /* as in policy/filesystem.h */
	bool outlasts_taint;
	struct pc_origin origin;
};

void pc_policy_credential_clear(struct pc_policy_credential *credential);
json_t *pc_policy_credential_to_json(const struct pc_policy_credential *credential);
