/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The options that `run`, `attach` and `reload` make a policy from. */
#pragma once

#include "cli/command.h"
#include "policy/policy.h"

struct pc_policy_options {
	const char *file, *group;
	pc_strings allow, volumes;
	bool audit;
};

/* Rows for a command whose `struct options` has them as `policy`. */
#define PC_POLICY_OPTIONS                                                                       \
	{ "policy", 0, "FILE", PC_OPTION_VALUE, AT(policy.file), "read the policy from FILE" }, \
		{ "allow",                                                                      \
		  0,                                                                            \
		  "RULE",                                                                       \
		  PC_OPTION_LIST,                                                               \
		  AT(policy.allow),                                                             \
		  "also allow HOST, *.DOMAIN or ADDRESS[/BITS], then [:PORT][/udp]" },          \
		{ "volume",                                                                     \
		  0,                                                                            \
		  "DIR",                                                                        \
		  PC_OPTION_LIST,                                                               \
		  AT(policy.volumes),                                                           \
		  "also trace who writes and reads below DIR, or a URL" },                      \
	{                                                                                       \
		"audit", 0, NULL, PC_OPTION_FLAG, AT(policy.audit),                             \
			"deny nothing, and record what would have been denied"                  \
	}

#define PC_GROUP_OPTION                                                        \
	{                                                                      \
		"group", 0, "GROUP", PC_OPTION_VALUE, AT(policy.group),        \
			"join GROUP, whose sessions trust each other's writes" \
	}

bool pc_policy_options_are_given(const struct pc_policy_options *options);

/* Adds all but the file to a policy from elsewhere, and warns of what has no effect in it. */
int pc_policy_options_apply(const struct pc_policy_options *options, struct pc_policy *policy);

/* Returns as a command does. Free @policy after a failure too. */
int pc_policy_options_read(const struct pc_policy_options *options, struct pc_policy **policy);
