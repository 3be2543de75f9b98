// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/policy_file.h"
#include "files/denials.h"
#include "net/hosts.h"
#include "policy/warnings.h"
#include "sys/netns.h"

struct options {
	bool json, tainted, proxied;
};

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

static void print_explanation(const struct pc_policy *policy, const char *target,
			      const struct pc_explanation *e, bool json)
{
	const struct pc_policy_rule *rule = e->rule;
	const char *verdict = e->allowed ? "allow" : policy->audit ? "audit" : "deny";
	__free char *place = NULL, *shown = NULL;

	if (rule) {
		place = pc_format("%s:%u:%u", rule->origin.file, rule->origin.line,
				  rule->origin.column);
		shown = pc_text_escape(place, strlen(place));
	}
	if (json)
		pc_cli_print_json(json_pack(
			"{s:s,s:s,s:s,s:s?,s:s?,s:s?}", "target", target, "verdict", verdict,
			"reason", rule ? rule->text : e->why, "rule", rule ? rule->text : NULL,
			"list", rule ? pc_list_names[rule->list] : NULL, "place", shown));
	else if (rule)
		printf("%s %s: rule %s in network.%s, at %s\n", verdict, target, rule->text,
		       pc_list_names[rule->list], shown);
	else
		printf("%s %s: %s\n", verdict, target, e->why);
}

/* As a session that began here and now would find it. */
static int explain_here(const struct pc_policy *policy, const struct pc_target *target,
			struct pc_explanation *explanation)
{
	__cleanup(pc_network_clear) struct pc_network network = { 0 };
	__vec pc_addrs own = { 0 };

	PC_TRY(pc_network_read(&network, &(struct pc_mount_view){ 0 }));
	PC_TRY(pc_netns_addresses(0, &own));
	*explanation = pc_hosts_explain(&network, &own, policy, target);
	return 0;
}

static int explain(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__cleanup(pc_rule_clear) struct pc_policy_rule asked = { 0 };
	__policy struct pc_policy *policy = NULL;
	struct pc_explanation explanation;
	struct pc_target target;

	if (!pc_cli_load_policy(operands[0], &policy))
		return PC_EXIT_FAILURE;
	PC_TRY(pc_rule_parse(operands[1], PC_LIST_ALLOW, &asked));
	if (asked.wildcard || asked.partial || (!asked.name && asked.bits != 128) ||
	    asked.low != asked.high)
		return pc_fail(EINVAL,
			       "'%s' is not one host and one port; ask like example.com:443",
			       asked.text);
	if (options->proxied && asked.protos != PC_TCP)
		return pc_fail(EINVAL, "a proxy carries only TCP; leave out /udp or --proxied");
	target = (struct pc_target){ asked.name, asked.addr, asked.protos, asked.low,
				     options->tainted };
	if (options->proxied)
		explanation = pc_policy_explain_request(policy, &target);
	else
		PC_TRY(explain_here(policy, &target, &explanation));
	print_explanation(policy, asked.text, &explanation, options->json);
	return 0;
}

const struct pc_cli_command pc_cli_policy_explain = {
	.name = "policy explain",
	.operands = "FILE HOST:PORT[/udp]",
	.summary = "Give a policy's verdict on a destination, and the rule that decides",
	.details =
		"HOST is a name or an address. This machine's /etc/hosts and addresses count, but no\n"
		"resolver is asked. The verdict is the first word.\n",
	.options =
		(const struct pc_option[]){
			{ "json", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, json),
			  "print a JSON object" },
			{ "tainted", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, tainted),
			  "answer for a session that is tainted" },
			{ "proxied", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, proxied),
			  "answer for a request to one of the policy's proxies" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 2,
	.run = explain,
};
