// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/reload.h"

#include <inttypes.h>
#include <stddef.h>

#include "cli/policy_options.h"
#include "session/host.h"

struct options {
	struct pc_policy_options policy;
	const char *config;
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

static int reload(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__session_row struct pc_session_row row = { 0 };
	__policy struct pc_policy *policy = NULL;
	__config struct pc_config *config = NULL;
	int result;

	if (!options->config == !pc_policy_options_are_given(&options->policy))
		return pc_fail(EINVAL, "reload needs either --policy FILE or --config FILE");
	result = options->config ? pc_config_load(options->config, &config) :
				   pc_policy_options_read(&options->policy, &policy);
	if (result)
		return result;
	PC_TRY(find_session(operands[0], &row));
	result = config ? pc_reload_choose(&row, config, &policy) : 0;
	if (!result && policy)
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
		"A bad policy changes nothing. Learned addresses, spent budgets, taint and the group stay.\n",
	.options =
		(const struct pc_option[]){
			PC_POLICY_OPTIONS,
			{ "config", 0, "FILE", PC_OPTION_VALUE, AT(config),
			  "let this config choose again" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = reload,
};
