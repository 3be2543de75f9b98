// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/copy.h"

#include <string.h>

static char *copy_text(const char *text)
{
	return text ? pc_strdup(text) : NULL;
}

static pc_strings copy_strings(const pc_strings *strings)
{
	pc_strings copy = { 0 };

	pc_vec_each(text, strings)
		pc_vec_push(&copy, pc_strdup(*text));
	return copy;
}

/* A place borrows its file's name from the policy. */
static struct pc_origin origin_in(const struct pc_policy *policy, struct pc_origin origin)
{
	pc_vec_each(file, &policy->files)
		if (origin.file && !strcmp(*file, origin.file))
			return (struct pc_origin){ *file, origin.line, origin.column };
	return (struct pc_origin){ 0 };
}

static struct pc_policy_rule copy_rule(const struct pc_policy *copy, struct pc_policy_rule rule)
{
	rule.text = copy_text(rule.text);
	rule.name = copy_text(rule.name);
	rule.origin = origin_in(copy, rule.origin);
	if (rule.http) {
		rule.http = memcpy(pc_alloc(sizeof(*rule.http)), rule.http, sizeof(*rule.http));
		rule.http->allow = copy_strings(&rule.http->allow);
		rule.http->ask = copy_strings(&rule.http->ask);
		rule.http->deny = copy_strings(&rule.http->deny);
	}
	return rule;
}

static struct pc_path_rule copy_path_rule(struct pc_path_rule rule)
{
	rule.match = copy_strings(&rule.match);
	rule.access.trust = copy_strings(&rule.access.trust);
	return rule;
}

static void add_volume(struct pc_policy *copy, struct pc_policy_volume volume)
{
	typeof(volume.paths) paths = { 0 };

	pc_vec_each(rule, &volume.paths)
		pc_vec_push(&paths, copy_path_rule(*rule));
	volume.paths = paths;
	volume.path = copy_text(volume.path);
	volume.name = copy_text(volume.name);
	volume.access.trust = copy_strings(&volume.access.trust);
	volume.ignore = copy_strings(&volume.ignore);
	volume.expect = copy_strings(&volume.expect);
	volume.pull_through = copy_strings(&volume.pull_through);
	volume.origin = origin_in(copy, volume.origin);
	pc_vec_push(&copy->volumes, volume);
}

static void add_secret(struct pc_policy *copy, struct pc_policy_secret secret)
{
	secret.path = copy_text(secret.path);
	secret.origin = origin_in(copy, secret.origin);
	pc_vec_push(&copy->secrets, secret);
}

static void add_credential(struct pc_policy *copy, struct pc_policy_credential credential)
{
	pc_policy_rules hosts = { 0 };

	pc_vec_each(host, &credential.hosts)
		pc_vec_push(&hosts, copy_rule(copy, *host));
	credential.hosts = hosts;
	credential.env = copy_text(credential.env);
	credential.from = copy_text(credential.from);
	credential.match = copy_text(credential.match);
	credential.headers = copy_strings(&credential.headers);
	credential.files = copy_strings(&credential.files);
	credential.origin = origin_in(copy, credential.origin);
	pc_vec_push(&copy->credentials, credential);
}

struct pc_policy *pc_policy_copy(const struct pc_policy *policy)
{
	struct pc_policy *copy = pc_alloc(sizeof(*copy));

	*copy = *policy;
	copy->group = copy_text(policy->group);
	copy->sockets = copy_strings(&policy->sockets);
	copy->upstream_ca = copy_strings(&policy->upstream_ca);
	copy->files = copy_strings(&policy->files);
	copy->approvals.decider = copy_strings(&policy->approvals.decider);
	copy->approvals.user = copy_text(policy->approvals.user);
	for (int kind = 0; kind < PC_PLACE_KINDS; kind++)
		copy->filesystem.places[kind] = copy_strings(&policy->filesystem.places[kind]);
	copy->credentials = (typeof(copy->credentials)){ 0 };
	copy->resolvers = (pc_addrs){ 0 };
	copy->rules = (pc_policy_rules){ 0 };
	copy->volumes = (typeof(copy->volumes)){ 0 };
	copy->secrets = (typeof(copy->secrets)){ 0 };
	pc_vec_each(addr, &policy->resolvers)
		pc_vec_push(&copy->resolvers, *addr);
	pc_vec_each(rule, &policy->rules)
		pc_vec_push(&copy->rules, copy_rule(copy, *rule));
	pc_vec_each(volume, &policy->volumes)
		add_volume(copy, *volume);
	pc_vec_each(secret, &policy->secrets)
		add_secret(copy, *secret);
	pc_vec_each(credential, &policy->credentials)
		add_credential(copy, *credential);
	return copy;
}
