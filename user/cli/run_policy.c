// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/run_policy.h"

#include "fleet/node_state.h"
#include "loader/instance.h"

/* Labels are no `job` facts: one that was left out, such as `fork`, would skip the rule for it. */
static int ask_config(const char *path, json_t *labels, struct pc_choice *choice, json_t **details)
{
	json_auto_t *facts = json_pack("{s:O*}", "labels", labels);
	__config struct pc_config *config = NULL;

	PC_TRY(pc_node_state_load_config(path, pc_instance_state_dir(), &config));
	PC_TRY(pc_config_choose(config, facts, choice));
	*details = pc_config_details(config, facts);
	return 0;
}

int pc_run_choose_policy(const struct pc_policy_options *options, const char *config,
			 json_t *labels, struct pc_choice *choice, json_t **details)
{
	if (!config)
		return pc_policy_options_read(options, &choice->policy);
	if (options->file || options->allow.len || options->volumes.len)
		return pc_fail(
			EINVAL,
			"with --config, the config decides on the policy; leave out --policy, --allow and --volume");
	PC_TRY(ask_config(config, labels, choice, details));
	if (options->audit) /* so that a reload does too */
		json_object_set_new(*details, "audits", json_true());
	return choice->policy ? pc_policy_options_apply(options, choice->policy) : 0;
}
