// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/policy_options.h"

#include "cli/policy_file.h"
#include "policy/warnings.h"

static int add_options(struct pc_policy *policy, const struct pc_policy_options *options)
{
	struct pc_policy_rule rule;

	pc_vec_each(text, &options->allow) {
		if (pc_rule_parse(*text, PC_LIST_ALLOW, &rule) || pc_policy_add_rule(policy, &rule))
			return pc_context(-EINVAL, "--allow");
	}
	pc_vec_each(path, &options->volumes)
		PC_TRY(pc_policy_add_volume(
			policy, &(struct pc_policy_volume){ .path = pc_strdup(*path) }));
	if (options->group) {
		if (pc_policy_check_name(options->group))
			return pc_context(-EINVAL, "--group");
		free(policy->group);
		policy->group = pc_strdup(options->group);
	}
	if (options->audit)
		pc_policy_audit_all(policy);
	return 0;
}

bool pc_policy_options_are_given(const struct pc_policy_options *options)
{
	return options->file || options->group || options->allow.len || options->volumes.len ||
	       options->audit;
}

int pc_policy_options_apply(const struct pc_policy_options *options, struct pc_policy *policy)
{
	__strings pc_strings warnings = { 0 };

	PC_TRY(add_options(policy, options));
	pc_policy_idle_warnings(policy, &warnings);
	pc_vec_each(line, &warnings)
		pc_say_plain(*line);
	return 0;
}

int pc_policy_options_read(const struct pc_policy_options *options, struct pc_policy **policy)
{
	if (!options->file)
		*policy = pc_policy_new();
	else if (!pc_cli_load_policy(options->file, policy))
		return PC_EXIT_FAILURE;
	return pc_policy_options_apply(options, *policy);
}
