// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/reload.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/clock.h"
#include "cgroup/nesting.h"
#include "cli/policy_options.h"
#include "collector/pinned_rows.h"
#include "session/host.h"

struct options {
	struct pc_policy_options policy;
	const char *config;
	bool add;
};

static int find_session(const char *name_or_id, struct pc_session_row *row)
{
	__host struct pc_host host = { 0 };
	__session_row struct pc_session_row found = { 0 };
	int result = pc_host_open(&host, false);

	if (result == -ENOENT)
		return pc_fail(ENOENT, "%s: there is no such session; nothing has run here yet",
			       name_or_id);
	PC_TRY(result ?: pc_store_find_session(host.store, name_or_id, &found));
	return pc_pinned_row_get_verified(host.instance, host.store, found.id, row);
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

struct grant_options {
	const char *duration;
};

static int change_grant(char **operands, int64_t until)
{
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };
	__session_row struct pc_session_row row = { 0 };
	__instance struct pc_instance *instance = NULL;
	int result;

	PC_TRY(pc_rule_parse(operands[1], PC_LIST_ALLOW, &rule));
	PC_TRY(find_session(operands[0], &row));
	PC_TRY(pc_instance_open(false, &instance));
	if (until && pc_session_has_started_caller(instance, row.id))
		return pc_fail(EPERM, "a session cannot grant anything to itself");
	pc_instance_free(pc_take(instance));
	result = pc_reload_grant(row.id, rule.text, until);
	if (result)
		return pc_context(result, "%s (" PC_ID_FORMAT ")", row.name, row.id);
	printf("%s (" PC_ID_FORMAT ") %s %s", row.name, row.id,
	       until ? "has a grant for" : "has lost its grant for", rule.text);
	if (until && until != PC_GRANTED_FOR_GOOD)
		printf(" until %.19sZ", pc_time_format(until).text);
	putchar('\n');
	return 0;
}

static int grant(void *parsed, char **operands)
{
	const struct grant_options *options = parsed;
	uint64_t seconds;

	PC_TRY(pc_cli_parse_for(options->duration, &seconds));
	return change_grant(operands,
			    seconds ? pc_clock_now(CLOCK_REALTIME) + (int64_t)seconds * PC_SECOND :
				      PC_GRANTED_FOR_GOOD);
}

static int revoke_grant(void *options, char **operands)
{
	return change_grant(operands, 0);
}

const struct pc_cli_command pc_cli_grant = {
	.name = "grant",
	.operands = "SESSION RULE",
	.summary = "Add an allow rule to a live session, for a time or until it is revoked",
	.details =
		"A deny rule still wins. The kernel ends the grant by itself, with the connections that\n"
		"rest on it. A grant outlasts a reload, but not a taint that comes after it.\n",
	.options =
		(const struct pc_option[]){
			{ "for", 0, "TIME", PC_OPTION_VALUE,
			  offsetof(struct grant_options, duration),
			  "end it after this long, such as 10m" },
			{ NULL },
		},
	.options_size = sizeof(struct grant_options),
	.operand_count = 2,
	.run = grant,
};

const struct pc_cli_command pc_cli_revoke = {
	.name = "revoke",
	.operands = "SESSION RULE",
	.summary = "Take a grant back, and cut the connections that rest on it",
	.options = (const struct pc_option[]){ { NULL } },
	.operand_count = 2,
	.run = revoke_grant,
};

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_reload = {
	.name = "reload",
	.operands = "SESSION",
	.summary = "Replace a live session's policy in one step",
	.details =
		"It warns of what the new policy drops. To keep all and allow more, use --add --allow RULE.\n"
		"A bad policy changes nothing. Learned addresses, spent budgets, grants, taint and the group stay.\n",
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
