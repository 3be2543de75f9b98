// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A rule's `http`, and `network.upstream_ca`. */
#include <string.h>

#include "base/file.h"
#include "policy/certificates.h"
#include "policy/reading.h"
#include "policy/requests.h"

#define REQUEST_RULES_MAX 4096

static int read_request_rule(const struct pc_yaml *value, pc_strings *rules)
{
	char *rule;

	PC_TRY(pc_schema_scalar(value, "a rule like \"GET /npm/**\", in quotes"));
	if (rules->len == REQUEST_RULES_MAX)
		return pc_fail_at(&value->origin, "this list has more than %d rules; use patterns",
				  REQUEST_RULES_MAX);
	PC_TRY(pc_schema_check(value, pc_request_rule_parse(value->text, &rule)));
	pc_vec_push(rules, rule);
	return 0;
}

static int read_allowed(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_request_rule(value, &r->rule.http->allow);
}

static int read_asked(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_request_rule(value, &r->rule.http->ask);
}

static int read_denied(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_request_rule(value, &r->rule.http->deny);
}

static int read_preset(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_http_preset_names);

	PC_TRY(choice);
	r->rule.http->preset = pc_http_preset_names[choice];
	return 0;
}

int pc_read_check_inspectable(const struct pc_yaml *value, const struct pc_policy_rule *rule)
{
	if (!(rule->protos & PC_TCP))
		return pc_fail_at(&value->origin, "only TCP can be inspected; leave out /udp");
	return 0;
}

int pc_read_http(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "preset", read_preset },
		{ "allow", read_allowed, PC_KEY_LIST },
		{ "ask", read_asked, PC_KEY_LIST },
		{ "deny", read_denied, PC_KEY_LIST },
		{ NULL },
	};

	if (r->rule.list != PC_LIST_ALLOW)
		return pc_fail_at(
			&value->origin,
			"request rules belong in network.allow, and hold after a taint too");
	PC_TRY(pc_read_check_inspectable(value, &r->rule));
	r->rule.http = pc_alloc(sizeof(*r->rule.http));
	r->rule.http->logs = value->text && !strcasecmp(value->text, PC_HTTP_LOG);
	if (r->rule.http->logs)
		return 0;
	if (value->kind != PC_YAML_MAP)
		return pc_fail_at(
			&value->origin,
			"write 'http: log', or a map of the keys preset, allow, ask and deny, as in 'http: {preset: read-only}'");
	PC_TRY(pc_read_map(r, value, keys, "http"));
	return pc_schema_check(value, pc_http_check(r->rule.http));
}

int pc_read_upstream_ca(struct pc_reader *r, const struct pc_yaml *value)
{
	__free char *named = NULL, *text = NULL;

	PC_TRY(pc_read_check_room(value, r->policy->upstream_ca.len));
	PC_TRY(pc_schema_scalar(value, "a file name"));
	named = pc_read_named_file(value);
	PC_TRY(pc_schema_check(value, pc_certificates_read(named, &text)));
	pc_vec_push(&r->policy->upstream_ca, pc_path_resolve(named, false));
	return 0;
}
