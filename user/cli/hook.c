// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* hook and oci-runtime. */
#include <stddef.h>

#include "cli/command.h"
#include "oci/runtime.h"
#include "policy/config.h"

static int check_options(const struct pc_hook_options *options)
{
	if (options->members_only && (options->policy || options->config))
		return pc_fail(EINVAL, "--members-only takes no policy and no config");
	return options->policy && options->config ?
		       pc_fail(EINVAL, "give either --policy or --config") :
		       0;
}

static int hook(void *options, char **operands)
{
	json_auto_t *state = NULL;

	PC_TRY(check_options(options));
	state = isatty(STDIN_FILENO) ?
			NULL :
			json_loadf(stdin, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL);
	if (!json_is_object(state))
		return pc_fail(
			EINVAL,
			"standard input is not a container's state; this is for an OCI runtime to call");
	return pc_hook(options, state);
}

static int wrap(void *options, char **operands)
{
	PC_TRY(check_options(options));
	return pc_runtime_wrap(options, operands);
}

#define AT(field) offsetof(struct pc_hook_options, field)

static const struct pc_option shared_options[] = {
	{ "policy", 0, "FILE", PC_OPTION_VALUE, AT(policy), "give the container this policy" },
	{ "config", 0, "FILE", PC_OPTION_VALUE, AT(config),
	  "let this config choose (default: " PC_DEFAULT_CONFIG ")" },
	{ "members-only", 0, NULL, PC_OPTION_FLAG, AT(members_only),
	  "leave a container alone unless a session has started it" },
	{ NULL },
};

const struct pc_cli_command pc_cli_hook = {
	.name = "hook",
	.summary = "Put a container under a policy, as an OCI runtime's hook",
	.details =
		"It is for the stages createRuntime and poststop, and reads the container's state on standard\n"
		"input. A container that a session has started joins that session. With no policy and no\n"
		"config, any other reaches nothing. If this fails, the container does not start.\n",
	.options = shared_options,
	.options_size = sizeof(struct pc_hook_options),
	.run = hook,
};

const struct pc_cli_command pc_cli_oci_runtime = {
	.name = "oci-runtime",
	.operands = "-- RUNTIME [ARG...]",
	.summary = "Run runc or crun with the hook added to each container",
	.details = "It is for engines that have no setting for hooks, such as Docker.\n",
	.options = shared_options,
	.options_size = sizeof(struct pc_hook_options),
	.operand_count = PC_COMMAND_LINE,
	.run = wrap,
};
