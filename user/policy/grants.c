// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/grants.h"

#include "base/clock.h"

static bool is_in_force(const json_t *grant)
{
	return pc_json_number(grant, "until") > pc_clock_now(CLOCK_REALTIME);
}

json_t *pc_grants_without(const json_t *grants, const char *host)
{
	json_t *rest = json_array(), *grant;
	size_t i;

	json_array_foreach(grants, i, grant)
		if (is_in_force(grant) && !pc_json_is(grant, "host", host))
			json_array_append(rest, grant);
	return rest;
}

bool pc_grants_have(const json_t *grants, const char *host)
{
	json_t *grant;
	size_t i;

	json_array_foreach(grants, i, grant)
		if (is_in_force(grant) && pc_json_is(grant, "host", host))
			return true;
	return false;
}

static int add_rule(struct pc_policy *policy, const json_t *grant, enum pc_list list)
{
	struct pc_policy_rule rule;

	PC_TRY(pc_rule_parse(pc_json_string(grant, "host"), list, &rule));
	rule.granted = pc_json_number(grant, "until");
	return pc_policy_add_rule(policy, &rule);
}

int pc_grants_apply(const json_t *grants, struct pc_policy *policy)
{
	size_t kept = 0, i;
	json_t *grant;

	pc_vec_each(rule, &policy->rules) {
		if (rule->granted && grants)
			pc_rule_clear(rule);
		else
			policy->rules.items[kept++] = *rule;
	}
	policy->rules.len = kept;
	json_array_foreach(grants, i, grant) {
		PC_TRY(add_rule(policy, grant, PC_LIST_ALLOW));
		if (pc_json_has(grant, "kept"))
			PC_TRY(add_rule(policy, grant, PC_LIST_TAINTED));
	}
	return 0;
}
