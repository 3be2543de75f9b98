// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The keys under `network` and `tainted`. */
#include <string.h>

#include "base/clock.h"
#include "base/dns_types.h"
#include "base/text.h"
#include "policy/reading.h"

static int read_host(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a rule, in quotes if it begins with '[' or '*'"));
	PC_TRY(pc_schema_check(value, pc_rule_parse(value->text, r->rule.list, &r->rule)));
	r->rule.origin = value->origin;
	return 0;
}

static int read_max_upload(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a size like 10MiB"));
	r->rule.metered = true;
	return pc_schema_check(value, pc_text_size(value->text, &r->rule.max_upload));
}

static int read_max_names(struct pc_reader *r, const struct pc_yaml *value)
{
	uint64_t number = 0;

	PC_TRY(pc_schema_scalar(value, "a number"));
	if (strcasecmp(value->text, "unlimited") != 0 &&
	    (!pc_text_number(value->text, UINT32_MAX, &number) || !number))
		return pc_fail_at(
			&value->origin,
			"'%.80s' is not a number of names; write one from 1, or unlimited",
			value->text);
	r->rule.max_names = number;
	return 0;
}

static int read_check_server_name(struct pc_reader *r, const struct pc_yaml *value)
{
	bool check = true;

	PC_TRY(pc_schema_bool(value, &check));
	r->rule.unchecked = !check;
	return 0;
}

static int read_shared(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &r->rule.shared);
}

static int read_granted(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "true, or a time"));
	r->rule.granted = PC_GRANTED_FOR_GOOD;
	if (r->rule.metered || r->rule.http)
		return pc_fail_at(&value->origin, "a grant takes neither max_upload nor http");
	if (strcmp(value->text, "true") != 0 &&
	    (!strchr(value->text, '-') || pc_time_parse(value->text, &r->rule.granted) ||
	     r->rule.granted <= 0))
		return pc_fail_at(&value->origin,
				  "write true, or a time like 2030-01-31T12:00:00Z");
	return 0;
}

static const struct pc_key rule_keys[] = {
	{ "host", read_host, PC_KEY_REQUIRED },
	{ "max_upload", read_max_upload, PC_KEY_NOT_NULL },
	{ "max_names", read_max_names },
	{ "check_server_name", read_check_server_name },
	{ "shared", read_shared },
	{ "http", pc_read_http, PC_KEY_NOT_NULL },
	{ "granted", read_granted, PC_KEY_NOT_NULL },
	{ NULL },
};

/* Leaves the rule in r->rule, which the caller clears on failure. */
static int parse_rule(struct pc_reader *r, const struct pc_yaml *value, enum pc_list list)
{
	struct pc_yaml *const *pair = value->children.items;

	r->rule = (struct pc_policy_rule){ .list = list };
	if (value->kind != PC_YAML_MAP)
		return read_host(r, value);
	if (value->children.len == 2 && pair[0]->text && strchr(pair[0]->text, '.') &&
	    pair[1]->text)
		return pc_fail_at(&value->origin,
				  "YAML reads a colon and a space as a key; write '%.300s:%.80s'",
				  pair[0]->text, *pair[1]->text ? pair[1]->text : "PORT");
	if (list != PC_LIST_ALLOW && list != PC_LIST_TAINTED && value->children.len > 2)
		return pc_fail_at(
			&value->origin,
			"only an allow rule takes settings; write the host alone, or to deny only some requests, give an allow rule an 'http' key");
	return pc_read_map(r, value, rule_keys, "a rule");
}

static int read_rule(struct pc_reader *r, const struct pc_yaml *value, enum pc_list list)
{
	int result = parse_rule(r, value, list);

	if (result) {
		pc_rule_clear(&r->rule);
		return result;
	}
	return pc_schema_check(value, pc_policy_add_rule(r->policy, &r->rule));
}

int pc_read_allow(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_ALLOW);
}

static int read_deny(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_DENY);
}

static int read_proxy(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_PROXIES);
}

static int read_socket(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_read_check_room(value, r->policy->sockets.len));
	PC_TRY(pc_read_path(r, value));
	pc_vec_push(&r->policy->sockets, pc_strdup(r->path));
	return 0;
}

static int read_resolver(struct pc_reader *r, const struct pc_yaml *value)
{
	struct pc_addr addr;

	PC_TRY(pc_read_check_room(value, r->policy->resolvers.len));
	PC_TRY(pc_schema_scalar(value, "an address"));
	if (!pc_addr_parse(value->text, &addr))
		return pc_fail_at(
			&value->origin,
			"'%.80s' is not an address; write one like 192.0.2.53, with no port",
			value->text);
	pc_vec_push(&r->policy->resolvers, addr);
	return 0;
}

static int read_record_type(struct pc_reader *r, const struct pc_yaml *value)
{
	uint16_t type;

	if (!value->text || !pc_dns_type_parse(value->text, &type))
		return pc_fail_at(&value->origin,
				  "'%.80s' is not a record type; write one like A, TXT or TYPE99",
				  value->text ?: "this");
	if (pc_policy_allows_type(r->policy, type))
		return 0;
	if (r->type_count == PC_RECORD_TYPES_MAX)
		return pc_fail_at(&value->origin, "there are more than %d record types; list fewer",
				  PC_RECORD_TYPES_MAX);
	r->policy->record_types[r->type_count++] = type;
	return 0;
}

static int read_record_types(struct pc_reader *r, const struct pc_yaml *value)
{
	memset(r->policy->record_types, 0, sizeof(r->policy->record_types));
	return pc_schema_list(r, value, read_record_type);
}

static int read_loopback(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_loopback_names);

	PC_TRY(choice);
	r->policy->loopback = choice;
	return 0;
}

static int read_dns_grace(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a duration like 10m"));
	return pc_schema_check(value, pc_text_duration(value->text, &r->policy->dns_grace));
}

int pc_read_network(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "allow", pc_read_allow, PC_KEY_LIST },
		{ "deny", read_deny, PC_KEY_LIST },
		{ "proxies", read_proxy, PC_KEY_LIST },
		{ "sockets", read_socket, PC_KEY_LIST },
		{ "resolvers", read_resolver, PC_KEY_LIST },
		{ "upstream_ca", pc_read_upstream_ca, PC_KEY_LIST },
		{ "record_types", read_record_types, PC_KEY_MAIN_ONLY },
		{ "loopback", read_loopback, PC_KEY_MAIN_ONLY },
		{ "dns_grace", read_dns_grace, PC_KEY_MAIN_ONLY },
		{ NULL },
	};

	return pc_read_map(r, value, keys, "network");
}

static int read_kept(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_TAINTED);
}

static int read_asked(struct pc_reader *r, const struct pc_yaml *value)
{
	struct pc_policy_rule *rule;

	PC_TRY(pc_schema_scalar(value, "a rule alone, in quotes if it begins with '[' or '*'"));
	PC_TRY(read_kept(r, value));
	rule = &r->policy->rules.items[r->policy->rules.len - 1];
	rule->asks = true;
	return pc_read_check_inspectable(value, rule);
}

int pc_read_tainted(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "allow", read_kept, PC_KEY_LIST },
		{ "ask", read_asked, PC_KEY_LIST },
		{ NULL },
	};

	return pc_read_map(r, value, keys, "tainted");
}
