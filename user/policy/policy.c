// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/policy.h"

#include <string.h>

#include "base/clock.h"
#include "base/dns_types.h"
#include "base/text.h"
#include "policy/requests.h"
#include "policy/url.h"

#define DEFAULT_DNS_GRACE 3600
#define NAME_LENGTH_MAX 255

const char *const pc_loopback_names[] = {
	[PC_LOOPBACK_OWN] = "own",
	[PC_LOOPBACK_ALLOW] = "allow",
	[PC_LOOPBACK_DENY] = "deny",
	NULL,
};

const char *const pc_list_names[] = { "allow", "deny", "proxies" };

struct pc_policy *pc_policy_new(void)
{
	static const char *const types[] = { "A", "AAAA", "CNAME", "SRV", "HTTPS" };
	struct pc_policy *policy = pc_alloc(sizeof(*policy));

	for (size_t i = 0; i < PC_COUNT(types); i++)
		pc_dns_type_parse(types[i], &policy->record_types[i]);
	policy->dns_grace = DEFAULT_DNS_GRACE;
	return policy;
}

void pc_policy_free(struct pc_policy *policy)
{
	if (!policy)
		return;
	pc_policy_rules_clear(&policy->rules);
	pc_vec_each(volume, &policy->volumes)
		pc_policy_volume_clear(volume);
	pc_vec_each(secret, &policy->secrets)
		free(secret->path);
	pc_vec_each(credential, &policy->credentials)
		pc_policy_credential_clear(credential);
	pc_policy_filesystem_clear(&policy->filesystem);
	pc_strings_clear(&policy->approvals.decider);
	free(policy->approvals.user);
	free(policy->credentials.items);
	free(policy->secrets.items);
	free(policy->volumes.items);
	free(policy->resolvers.items);
	free(policy->group);
	pc_strings_clear(&policy->sockets);
	pc_strings_clear(&policy->upstream_ca);
	pc_strings_clear(&policy->files);
	free(policy);
}

int pc_policy_add_rule(struct pc_policy *policy, struct pc_policy_rule *rule)
{
	if (policy->rules.len == PC_POLICY_RULES_MAX) {
		pc_rule_clear(rule);
		return pc_fail(E2BIG,
			       "the policy has more than %d rules; use wildcards or prefixes",
			       PC_POLICY_RULES_MAX);
	}
	pc_vec_push(&policy->rules, *rule);
	return 0;
}

static bool are_one_url(const struct pc_policy_volume *a, const struct pc_policy_volume *b)
{
	__request_path struct pc_request_path a_path = { 0 }, b_path = { 0 };
	__url struct pc_url a_url = { 0 }, b_url = { 0 };

	return pc_volume_is_url(a) && pc_volume_is_url(b) &&
	       !pc_url_parse_place(a->path, &a_url, &a_path) &&
	       !pc_url_parse_place(b->path, &b_url, &b_path) &&
	       !strcmp(a_url.host.text, b_url.host.text) && !strcmp(a_path.text, b_path.text);
}

static int check_volume(const struct pc_policy *policy, const struct pc_policy_volume *added)
{
	const char *name = added->name;

	if (policy->volumes.len == PC_POLICY_LIST_MAX)
		return pc_fail(E2BIG, "there are more than %d volumes; name a common parent",
			       PC_POLICY_LIST_MAX);
	pc_vec_each(volume, &policy->volumes) {
		if (name && volume->name && !strcmp(volume->name, name))
			return pc_fail(EINVAL, "two volumes are named '%s'; rename one", name);
		if (are_one_url(volume, added))
			return pc_fail(EINVAL, "this is the same volume as %s; merge the two",
				       volume->path);
	}
	return 0;
}

int pc_policy_add_volume(struct pc_policy *policy, struct pc_policy_volume *volume)
{
	int result = check_volume(policy, volume);

	if (result)
		pc_policy_volume_clear(volume);
	else
		pc_vec_push(&policy->volumes, *volume);
	return result;
}

void pc_policy_audit_all(struct pc_policy *policy)
{
	policy->audit = true;
	pc_vec_each(volume, &policy->volumes)
		volume->audit = true;
}

bool pc_policy_has_files(const struct pc_policy *policy)
{
	pc_vec_each(volume, &policy->volumes)
		if (!pc_volume_is_url(volume))
			return true;
	return policy->secrets.len;
}

bool pc_policy_allows_type(const struct pc_policy *policy, uint16_t type)
{
	for (size_t i = 0; i < PC_RECORD_TYPES_MAX; i++)
		if (policy->record_types[i] == type)
			return true;
	return false;
}

int pc_policy_check_name(const char *text)
{
	__free char *escaped = pc_text_escape(text, strlen(text));

	if (!*text || strlen(text) > NAME_LENGTH_MAX || strcmp(escaped, text) != 0)
		return pc_fail(EINVAL,
			       "'%.80s' is not a usable name; use 1 to %d bytes of plain text",
			       text, NAME_LENGTH_MAX);
	return 0;
}

static json_t *list_or_null(const pc_strings *strings)
{
	return strings->len ? pc_json_strings(strings) : NULL;
}

static json_t *http_json(const struct pc_http_rules *http)
{
	if (http->logs)
		return json_string(PC_HTTP_LOG);
	return json_pack("{s:s*,s:o*,s:o*,s:o*}", "preset", http->preset, "allow",
			 list_or_null(&http->allow), "ask", list_or_null(&http->ask), "deny",
			 list_or_null(&http->deny));
}

static json_t *rule_json(const struct pc_policy_rule *rule)
{
	json_auto_t *object = json_pack("{s:s}", "host", rule->text);

	if (rule->metered)
		json_object_set_new(object, "max_upload",
				    json_integer((json_int_t)rule->max_upload));
	if (rule->max_names != PC_DEFAULT_MAX_NAMES)
		json_object_set_new(object, "max_names",
				    rule->max_names ? json_integer(rule->max_names) :
						      json_string("unlimited"));
	if (rule->unchecked)
		json_object_set_new(object, "check_server_name", json_false());
	if (rule->shared)
		json_object_set_new(object, "shared", json_true());
	if (rule->http)
		json_object_set_new(object, "http", http_json(rule->http));
	if (rule->granted)
		json_object_set_new(object, "granted",
				    pc_rule_expires(rule) ?
					    json_string(pc_time_format(rule->granted).text) :
					    json_true());
	return json_incref(json_object_size(object) > 1 ? object : json_object_get(object, "host"));
}

static json_t *network_json(const struct pc_policy *policy)
{
	json_t *lists[] = { json_array(), json_array(), json_array() };
	json_t *resolvers = json_array(), *types = json_array();

	pc_vec_each(rule, &policy->rules)
		if (rule->list != PC_LIST_TAINTED)
			json_array_append_new(lists[rule->list], rule_json(rule));
	pc_vec_each(addr, &policy->resolvers)
		json_array_append_new(resolvers, json_string(pc_addr_format(addr).text));
	for (size_t i = 0; i < PC_RECORD_TYPES_MAX && policy->record_types[i]; i++)
		json_array_append_new(
			types, json_string(pc_dns_type_format(policy->record_types[i]).text));
	return json_pack("{s:o,s:o,s:o,s:o,s:o,s:o,s:s,s:o,s:o*}", "allow", lists[PC_LIST_ALLOW],
			 "deny", lists[PC_LIST_DENY], "proxies", lists[PC_LIST_PROXIES], "sockets",
			 pc_json_strings(&policy->sockets), "resolvers", resolvers, "record_types",
			 types, "loopback", pc_loopback_names[policy->loopback], "dns_grace",
			 json_sprintf("%llus", (unsigned long long)policy->dns_grace),
			 "upstream_ca", list_or_null(&policy->upstream_ca));
}

static json_t *tainted_json(const struct pc_policy *policy)
{
	json_t *tainted = json_object();

	pc_vec_each(rule, &policy->rules) {
		const char *key = rule->asks ? "ask" : "allow";

		if (rule->list != PC_LIST_TAINTED)
			continue;
		if (!json_object_get(tainted, key))
			json_object_set_new(tainted, key, json_array());
		json_array_append_new(json_object_get(tainted, key), rule_json(rule));
	}
	return tainted;
}

static json_t *approvals_json(const struct pc_approvals *approvals)
{
	return json_pack("{s:o*,s:o*,s:s*}", "timeout",
			 approvals->timeout ?
				 json_sprintf("%llus", (unsigned long long)approvals->timeout) :
				 NULL,
			 "decider", list_or_null(&approvals->decider), "user", approvals->user);
}

/* Takes @value over. */
static void set_unless_empty(json_t *document, const char *key, json_t *value)
{
	if (json_array_size(value) || json_object_size(value))
		json_object_set(document, key, value);
	json_decref(value);
}

json_t *pc_policy_to_json(const struct pc_policy *policy)
{
	json_t *volumes = json_array(), *secrets = json_array(), *credentials = json_array();
	json_t *document;

	pc_vec_each(volume, &policy->volumes)
		json_array_append_new(volumes, pc_policy_volume_to_json(volume));
	pc_vec_each(secret, &policy->secrets)
		json_array_append_new(secrets,
				      json_pack("{s:o,s:s}", "path", pc_json_text(secret->path),
						"read", pc_response_names[secret->read]));
	pc_vec_each(credential, &policy->credentials)
		json_array_append_new(credentials, pc_policy_credential_to_json(credential));
	document = json_pack("{s:i,s:s,s:s*,s:o,s:o}", "version", 1, "mode",
			     pc_mode_names[policy->audit], "group", policy->group, "network",
			     network_json(policy), "volumes", volumes);
	set_unless_empty(document, "secrets", secrets);
	set_unless_empty(document, "credentials", credentials);
	set_unless_empty(document, "filesystem", pc_policy_filesystem_to_json(&policy->filesystem));
	set_unless_empty(document, "tainted", tainted_json(policy));
	set_unless_empty(document, "approvals", approvals_json(&policy->approvals));
	if (policy->on_alert || policy->on_denials)
		json_object_set_new(
			document, "respond",
			json_pack("{s:s*,s:o*}", "on_alert", policy->on_alert, "on_denials",
				  policy->on_denials ? json_pack("{s:I,s:s}", "count",
								 (json_int_t)policy->denials,
								 "action", policy->on_denials) :
						       NULL));
	return document;
}
