// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/reload.h"

#include <inttypes.h>
#include <stddef.h>

#include "cli/policy_options.h"
#include "session/host.h"

struct options {
	struct pc_policy_options policy;
	const char *config;
	bool add;
};

static int find_session(const char *name_or_id, struct pc_session_row *row)
{
	__host struct pc_host host = { 0 };
	int result = pc_host_open(&host, false);

	if (result == -ENOENT)
		return pc_fail(ENOENT, "%s: there is no such session; nothing has run here yet",
			       name_or_id);
	return result ?: pc_store_find_session(host.store, name_or_id, row);
}

static int check_options(const struct options *options)
{
	const struct pc_policy_options *policy = &options->policy;
	bool given = pc_policy_options_are_given(policy);

	if (options->add && (!given || policy->file || policy->audit || options->config))
		return pc_fail(EINVAL, "--add takes --allow and --volume, and no other option");
	if (!options->config == !given)
		return pc_fail(EINVAL, "reload needs either --policy FILE or --config FILE");
	return 0;
}

static int reload(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__session_row struct pc_session_row row = { 0 };
	__policy struct pc_policy *policy = NULL;
	__config struct pc_config *config = NULL;
	int result;

	PC_TRY(check_options(options));
	result = options->config ? pc_config_load(options->config, &config) :
				   pc_policy_options_read(&options->policy, &policy);
	if (result)
		return result;
	PC_TRY(find_session(operands[0], &row));
	result = config ? pc_reload_choose(&row, config, &policy) : 0;
	if (options->add)
		result = pc_reload_add(row.id, policy);
	else if (!result && policy)
		result = pc_reload(row.id, policy, config ? pc_config_path(config) : NULL);
	if (result)
		return pc_context(result, "cannot reload %s", row.name);
	printf("%s (" PC_ID_FORMAT ") %s\n", row.name, row.id,
	       policy ? "has the new policy" : "has that policy already");
	return 0;
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_reload = {
	.name = "reload",
	.operands = "SESSION",
	.summary = "Replace a live session's policy in one step",
	.details =
		"It warns of what the new policy drops. To keep all and allow more, use --add --allow RULE.\n"
		"A bad policy changes nothing. Learned addresses, spent budgets, taint and the group stay.\n",
	.options =
		(const struct pc_option[]){
			PC_POLICY_OPTIONS,
			{ "config", 0, "FILE", PC_OPTION_VALUE, AT(config),
			  "let this config choose again" },
			{ "add", 0, NULL, PC_OPTION_FLAG, AT(add),
			  "add --allow and --volume to the present policy" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = reload,
};
