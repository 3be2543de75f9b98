// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/policy_file.h"
#include "confine/places.h"
#include "files/denials.h"
#include "net/hosts.h"
#include "policy/warnings.h"

struct options {
	bool json;
};

/* As for a command that is started here, by this user. */
static void warn_of_places(const struct pc_policy *policy)
{
	struct pc_place_user user = { getenv("HOME") };
	__places struct pc_places places = { 0 };
	__strings pc_strings volumes = { 0 };

	pc_vec_each(volume, &policy->volumes)
		if (*volume->path == '/')
			pc_vec_push(&volumes, pc_path_resolve(volume->path, true));
	if (pc_places_find(&places, &policy->filesystem, &volumes, &user))
		pc_say("warning: %s", pc_error_message());
	else
		pc_places_warn(&places, policy, user.home);
}

static int check(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__policy struct pc_policy *policy = NULL;
	__cleanup(pc_network_clear) struct pc_network network = { 0 };
	__strings pc_strings warnings = { 0 };
	size_t counts[PC_LISTS] = { 0 };

	if (!pc_cli_load_policy(operands[0], &policy))
		return PC_EXIT_FAILURE;
	pc_policy_warnings(policy, &warnings);
	pc_denials_warn(policy, &warnings);
	pc_vec_each(line, &warnings)
		pc_say_plain(*line);
	if (!pc_network_read(&network, &(struct pc_mount_view){ 0 }))
		pc_hosts_warn(&network, policy);
	if (policy->filesystem.is_on)
		warn_of_places(policy);
	if (options->json) {
		pc_cli_print_json(pc_policy_to_json(policy));
		return 0;
	}
	pc_vec_each(rule, &policy->rules)
		counts[rule->list]++;
	printf("valid: mode %s, allow %zu, deny %zu, proxies %zu, volumes %zu\n",
	       policy->audit ? "audit" : "enforce", counts[PC_LIST_ALLOW], counts[PC_LIST_DENY],
	       counts[PC_LIST_PROXIES], policy->volumes.len);
	return 0;
}

const struct pc_cli_command pc_cli_policy_check = {
	.name = "policy check",
	.operands = "FILE",
	.summary = "Validate a policy, and warn of what looks unintended",
	.details =
		"The exit status is 0 for a valid policy, warnings or not, and 125 for any other.\n",
	.options =
		(const struct pc_option[]){
			{ "json", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, json),
			  "print the policy in its normal form, includes resolved" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = check,
};
