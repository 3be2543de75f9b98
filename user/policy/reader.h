/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Policy files. Errors read FILE:LINE:COLUMN: what is wrong; what would be right. */
#pragma once

#include "policy/policy.h"

int pc_policy_load(const char *path, struct pc_policy **policy);

/* The same for text in memory, which ends with a NUL. Includes are relative to @path. */
int pc_policy_parse(const char *path, const char *text, size_t len, struct pc_policy **policy);
