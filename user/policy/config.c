// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Choosing a policy by a config's rules. */
#include "policy/config_parts.h"

#include <string.h>

#include "base/file.h"
#include "policy/copy.h"
#include "policy/pattern.h"
#include "policy/requests.h"

#define DEFAULT_PORT 9474

struct pc_config *pc_config_new(const char *path)
{
	struct pc_config *config = pc_alloc(sizeof(*config));

	config->path = pc_path_resolve(path, false);
	config->agent = (struct pc_agent_settings){
		.events = pc_strdup("-"),
		.listens = true,
		.address = { pc_addr_from_v4(htonl(INADDR_LOOPBACK)), DEFAULT_PORT },
	};
	return config;
}

void pc_config_free(struct pc_config *config)
{
	if (!config)
		return;
	pc_vec_each(rule, &config->rules) {
		pc_vec_each(choice, &rule->choices) {
			free(choice->name);
			pc_policy_free(choice->policy);
		}
		free(rule->choices.items);
		free(rule->cgroup);
		free(rule->namespace);
		json_decref(rule->tags);
		json_decref(rule->job);
		pc_policy_free(rule->policy);
		free(rule->group);
	}
	free(config->rules.items);
	free(config->agent.fleet);
	pc_policy_free(config->fallback);
	pc_policy_free(config->shared);
	free(config->agent.events);
	free(config->path);
	free(config);
}

bool pc_config_is_read(const struct pc_config *config)
{
	return config->is_read;
}

const char *pc_config_path(const struct pc_config *config)
{
	return config->path;
}

const struct pc_agent_settings *pc_config_agent(const struct pc_config *config)
{
	return &config->agent;
}

/* The policy that a pod's author has asked for, or NULL. */
static const char *wish_of(const json_t *facts)
{
	const json_t *tag = json_object_get(json_object_get(facts, "labels"), PC_POLICY_TAG);

	return pc_json_has(facts, "namespace") ? json_string_value(tag) : NULL;
}

static const struct pc_config_rule *find_rule(const struct pc_config *config, const json_t *facts)
{
	const json_t *cgroup = json_object_get(facts, "cgroup");

	pc_vec_each(rule, &config->rules)
		if ((!rule->cgroup || pc_pattern_matches_value(rule->cgroup, cgroup)) &&
		    (!rule->namespace ||
		     pc_pattern_matches_value(rule->namespace,
					      json_object_get(facts, "namespace"))) &&
		    (rule->policy || rule->exempt || wish_of(facts)) &&
		    pc_patterns_match(rule->tags, json_object_get(facts, "labels")) &&
		    pc_patterns_match(rule->job, json_object_get(facts, "job")))
			return rule;
	return NULL;
}

static int grant_wish(const struct pc_config_rule *rule, const json_t *facts,
		      const struct pc_policy **policy)
{
	__free char *offered = pc_strdup("");

	for (size_t i = 0; rule && i < rule->choices.len; i++) {
		__free char *earlier = pc_take(offered);

		if (!strcmp(rule->choices.items[i].name, wish_of(facts))) {
			*policy = rule->choices.items[i].policy;
			return 0;
		}
		offered = pc_format("%s%s%s", earlier, i ? ", " : "", rule->choices.items[i].name);
	}
	return pc_fail(EACCES,
		       "the label " PC_POLICY_TAG
		       " asks for '%.80s', but in the namespace %s this pod can choose %s%s",
		       wish_of(facts), pc_json_string(facts, "namespace"),
		       *offered ? "only from: " : "no policy", offered);
}

int pc_config_choose(const struct pc_config *config, const json_t *facts, struct pc_choice *choice)
{
	const struct pc_config_rule *rule = find_rule(config, facts);
	const struct pc_policy *policy = rule ? rule->policy : config->fallback;
	const char *namespace = json_string_value(json_object_get(facts, "namespace"));

	if (wish_of(facts) && !(rule && rule->exempt))
		PC_TRY(grant_wish(rule, facts, &policy));
	if (!rule && !policy && !namespace)
		return pc_fail(EACCES,
			       "no rule in %s matches, and it has no default; add one or the other",
			       config->path);
	*choice = (struct pc_choice){ policy ? pc_policy_copy(policy) : NULL,
				      rule ? rule->fail_on_deny : config->fail_on_deny,
				      rule ? rule->fail_on_taint : config->fail_on_taint };
	if (choice->policy && rule && rule->group) {
		free(choice->policy->group);
		choice->policy->group = pc_strdup(rule->group);
	}
	if (choice->policy && !choice->policy->group && namespace)
		choice->policy->group = pc_format("namespace:%s", namespace);
	return 0;
}

json_t *pc_config_details(const struct pc_config *config, const json_t *facts)
{
	return json_pack("{s:o,s:o}", "config", pc_json_text(config->path), "facts",
			 facts ? json_deep_copy(facts) : json_object());
}

static bool goes_by_cgroup(const struct pc_config_rule *rule)
{
	return rule && rule->policy && rule->cgroup && !rule->namespace && !rule->tags &&
	       !rule->job;
}

void pc_config_cgroup_patterns(const struct pc_config *config, pc_strings *patterns)
{
	pc_vec_each(rule, &config->rules)
		if (goes_by_cgroup(rule))
			pc_vec_push(patterns, pc_strdup(rule->cgroup));
}

bool pc_config_claims_cgroup(const struct pc_config *config, const char *cgroup)
{
	json_auto_t *facts = json_pack("{s:o}", "cgroup", pc_json_text(cgroup));

	return goes_by_cgroup(find_rule(config, facts));
}

bool pc_config_has_policy(const struct pc_config *config, bool (*test)(const struct pc_policy *))
{
	bool does = config->fallback && test(config->fallback);

	pc_vec_each(rule, &config->rules) {
		does |= rule->policy && test(rule->policy);
		pc_vec_each(choice, &rule->choices)
			does |= test(choice->policy);
	}
	return does;
}

bool pc_config_has_password(const struct pc_config *config)
{
	const char *rest = strstr(config->agent.fleet ?: "", "://");

	return rest && (strstr(rest, "password=") ||
			(strchr(rest, '@') && rest[1 + strcspn(rest + 1, ":@")] == ':'));
}
